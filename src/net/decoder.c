#include "net/decoder.h"

#include "base/alloc.h"
#include "base/buffer.h"

#define ZLIB_CONST
#include <brotli/decode.h>
#include <stdlib.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

enum { ZSTD_WINDOW_BITS = 23 }; /* 8 MiB, the most that RFC 9659 allows in HTTP */

enum step { STEP_GOING, STEP_ENDED, STEP_CORRUPT };

/* A step moves both past what it used and wrote. */
struct flow {
    struct bytes input;
    char *output;
    size_t room;
};

struct decoder {
    enum step (*step)(struct decoder *decoder, struct flow *flow);
    struct buffer input;
    size_t used;
    bool unfinished;
    z_stream *zlib;
    BrotliDecoderState *brotli;
    ZSTD_DCtx *zstd;
};

static void advance(struct flow *flow, size_t used, size_t written)
{
    flow->input = bytes_skip(flow->input, used);
    flow->output += written;
    flow->room -= written;
}

static enum step step_zlib(struct decoder *decoder, struct flow *flow)
{
    if (!decoder->zlib) {
        /* Some servers send "deflate" without the wrapper that the name calls for. */
        unsigned char first = (unsigned char)flow->input.data[0];
        bool wrapped = first == 0x1F || (first & 0x0F) == Z_DEFLATED;
        decoder->zlib = alloc_zeroed(1, sizeof *decoder->zlib);
        if (inflateInit2(decoder->zlib, wrapped ? MAX_WBITS + 32 : -MAX_WBITS) == Z_MEM_ERROR)
            alloc_failed();
    } else if (!decoder->unfinished) {
        inflateReset(decoder->zlib); /* another gzip member follows */
    }
    z_stream *zlib = decoder->zlib;
    zlib->next_in = (const Bytef *)flow->input.data;
    zlib->avail_in = (uInt)flow->input.len;
    zlib->next_out = (Bytef *)flow->output;
    zlib->avail_out = (uInt)flow->room;
    int result = inflate(zlib, Z_SYNC_FLUSH);
    advance(flow, flow->input.len - zlib->avail_in, flow->room - zlib->avail_out);
    if (result == Z_MEM_ERROR)
        alloc_failed();
    if (result == Z_STREAM_END)
        return STEP_ENDED;
    return result == Z_OK || result == Z_BUF_ERROR ? STEP_GOING : STEP_CORRUPT;
}

static void *brotli_allocate(void *context, size_t size)
{
    (void)context;
    return alloc_resize(NULL, size, 1);
}

static void brotli_free(void *context, void *old)
{
    (void)context;
    free(old);
}

static enum step step_brotli(struct decoder *decoder, struct flow *flow)
{
    if (!decoder->brotli)
        decoder->brotli =
            alloc_checked(BrotliDecoderCreateInstance(brotli_allocate, brotli_free, NULL));
    const uint8_t *input = (const uint8_t *)flow->input.data;
    uint8_t *output = (uint8_t *)flow->output;
    size_t left = flow->input.len;
    size_t room = flow->room;
    BrotliDecoderResult result =
        BrotliDecoderDecompressStream(decoder->brotli, &left, &input, &room, &output, NULL);
    advance(flow, flow->input.len - left, flow->room - room);
    if (result == BROTLI_DECODER_RESULT_SUCCESS)
        return left == 0 ? STEP_ENDED : STEP_CORRUPT;
    return result == BROTLI_DECODER_RESULT_ERROR ? STEP_CORRUPT : STEP_GOING;
}

static enum step step_zstd(struct decoder *decoder, struct flow *flow)
{
    if (!decoder->zstd) {
        decoder->zstd = alloc_checked(ZSTD_createDCtx());
        ZSTD_DCtx_setParameter(decoder->zstd, ZSTD_d_windowLogMax, ZSTD_WINDOW_BITS);
    }
    ZSTD_inBuffer input = {flow->input.data, flow->input.len, 0};
    ZSTD_outBuffer output = {flow->output, flow->room, 0};
    size_t result = ZSTD_decompressStream(decoder->zstd, &output, &input);
    advance(flow, input.pos, output.pos);
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
        alloc_failed();
    if (ZSTD_isError(result))
        return STEP_CORRUPT;
    return result == 0 ? STEP_ENDED : STEP_GOING;
}

struct decoder *decoder_new(struct bytes coding)
{
    static const struct {
        const char *name;
        enum step (*step)(struct decoder *decoder, struct flow *flow);
    } codings[] = {
        {"gzip", step_zlib}, {"x-gzip", step_zlib}, {"deflate", step_zlib},
        {"br", step_brotli}, {"zstd", step_zstd},
    };
    for (size_t i = 0; i < COUNT_OF(codings); i++) {
        if (bytes_is_caseless(coding, codings[i].name)) {
            struct decoder *decoder = alloc_zeroed(1, sizeof *decoder);
            decoder->step = codings[i].step;
            return decoder;
        }
    }
    return NULL;
}

void decoder_free(struct decoder *decoder)
{
    if (!decoder)
        return;
    if (decoder->zlib)
        inflateEnd(decoder->zlib);
    free(decoder->zlib);
    BrotliDecoderDestroyInstance(decoder->brotli);
    ZSTD_freeDCtx(decoder->zstd);
    buffer_free(&decoder->input);
    free(decoder);
}

void decoder_add(struct decoder *decoder, struct bytes input)
{
    buffer_append(&decoder->input, input);
}

ssize_t decoder_read(struct decoder *decoder, char *into, size_t size)
{
    struct flow flow = {.input = bytes_skip(buffer_bytes(&decoder->input), decoder->used)};
    flow.output = into;
    flow.room = size;
    while (flow.input.len > 0 || decoder->unfinished) {
        enum step step = decoder->step(decoder, &flow);
        if (step == STEP_CORRUPT)
            return DECODER_CORRUPT;
        decoder->unfinished = step == STEP_GOING;
        if (flow.room < size || flow.input.len == 0)
            break;
    }
    decoder->used = decoder->input.len - flow.input.len;
    if (flow.input.len == 0) {
        buffer_free(&decoder->input);
        decoder->used = 0;
    }
    return (ssize_t)(size - flow.room);
}

bool decoder_is_whole(const struct decoder *decoder)
{
    return !decoder->unfinished;
}
