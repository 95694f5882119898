#include "base/random.h"
#include "net/decoder.h"
#include "support/unit.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

static void pack_zlib(struct bytes plain, int window_bits, struct buffer *out)
{
    z_stream zlib = {.next_in = (const Bytef *)plain.data, .avail_in = (uInt)plain.len};
    deflateInit2(&zlib, Z_BEST_SPEED, Z_DEFLATED, window_bits, 8, Z_DEFAULT_STRATEGY);
    zlib.avail_out = (uInt)deflateBound(&zlib, plain.len);
    zlib.next_out = (Bytef *)buffer_reserve(out, zlib.avail_out);
    assert_int_equal(deflate(&zlib, Z_FINISH), Z_STREAM_END);
    out->len += zlib.total_out;
    deflateEnd(&zlib);
}

static void pack_gzip(struct bytes plain, struct buffer *out)
{
    pack_zlib(plain, MAX_WBITS + 16, out);
}

static void pack_deflate(struct bytes plain, struct buffer *out)
{
    pack_zlib(plain, MAX_WBITS, out);
}

static void pack_bare_deflate(struct bytes plain, struct buffer *out)
{
    pack_zlib(plain, -MAX_WBITS, out);
}

static void pack_zstd(struct bytes plain, struct buffer *out)
{
    size_t room = ZSTD_compressBound(plain.len);
    out->len += ZSTD_compress(buffer_reserve(out, room), room, plain.data, plain.len, 1);
}

/* RFC 7932 section 9: a 64 KiB window, one uncompressed block of at most that, an empty last one.
 */
static void pack_brotli(struct bytes plain, struct buffer *out)
{
    size_t header = (plain.len - 1) << 4 | 1U << 20;
    for (int shift = 0; shift < 24; shift += 8)
        buffer_append_char(out, (char)(header >> shift));
    buffer_append(out, plain);
    buffer_append_char(out, 3);
}

static const struct coding {
    const char *name;
    void (*pack)(struct bytes plain, struct buffer *out);
} CODINGS[] = {
    {"gzip", pack_gzip}, {"X-GZIP", pack_gzip}, {"deflate", pack_deflate},
    {"zstd", pack_zstd}, {"br", pack_brotli},   {"deflate", pack_bare_deflate},
};

enum ending { WHOLE, CUT, CORRUPT };

static enum ending decode(const char *name, struct bytes packed, size_t in_step, size_t out_step,
                          struct buffer *plain)
{
    struct decoder *decoder = decoder_new(bytes_of(name));
    ssize_t len = 0;
    plain->len = 0;
    for (; packed.len > 0 && len == 0; packed = bytes_skip(packed, in_step)) {
        decoder_add(decoder, bytes_take(packed, in_step));
        while ((len = decoder_read(decoder, buffer_reserve(plain, out_step), out_step)) > 0) {
            assert_in_range(len, 1, out_step);
            plain->len += (size_t)len;
        }
    }
    enum ending ending = len < 0 ? CORRUPT : decoder_is_whole(decoder) ? WHOLE : CUT;
    decoder_free(decoder);
    return ending;
}

TEST(any_pieces_in_and_out_give_the_text_back)
{
    struct random random = {1};
    struct buffer packed = {0};
    struct buffer plain = {0};
    char text[20000];
    for (size_t round = 0; round < 240; round++) {
        const struct coding *coding = &CODINGS[round % COUNT_OF(CODINGS)];
        struct bytes expected = {text, (size_t)random_between(&random, 1, sizeof text)};
        int64_t variety = random_between(&random, 0, 3);
        for (size_t i = 0; i < expected.len; i++)
            text[i] = (char)random_between(&random, 0, variety);
        packed.len = 0;
        coding->pack(expected, &packed);
        size_t in_step = (size_t)1 << random_between(&random, 0, 14);
        size_t out_step = (size_t)1 << random_between(&random, 0, 14);
        assert_int_equal(decode(coding->name, buffer_bytes(&packed), in_step, out_step, &plain),
                         WHOLE);
        assert_true(bytes_equal(buffer_bytes(&plain), expected));
    }
    buffer_free(&packed);
    buffer_free(&plain);
}

TEST(text_that_is_cut_anywhere_or_runs_on_is_not_whole)
{
    struct buffer packed = {0};
    struct buffer plain = {0};
    for (const struct coding *at = CODINGS; at < CODINGS + COUNT_OF(CODINGS); at++) {
        packed.len = 0;
        at->pack(BYTES("an answer, an answer, and more of an answer"), &packed);
        for (size_t len = 1; len < packed.len; len++)
            assert_int_equal(decode(at->name, (struct bytes){packed.data, len}, 7, 64, &plain),
                             CUT);
        buffer_append_text(&packed, "\xFF trailing text");
        assert_int_equal(decode(at->name, buffer_bytes(&packed), 7, 64, &plain), CORRUPT);
    }
    buffer_free(&packed);
    buffer_free(&plain);
}

TEST(members_and_frames_may_follow_one_another)
{
    static const struct coding joinable[] = {{"gzip", pack_gzip}, {"zstd", pack_zstd}};
    for (size_t i = 0; i < COUNT_OF(joinable); i++) {
        struct buffer packed = {0};
        struct buffer plain = {0};
        joinable[i].pack(BYTES("one "), &packed);
        joinable[i].pack(BYTES(""), &packed);
        joinable[i].pack(BYTES("two"), &packed);
        for (size_t step = 1; step <= packed.len; step++) {
            assert_int_equal(decode(joinable[i].name, buffer_bytes(&packed), step, 4, &plain),
                             WHOLE);
            assert_string_equal(buffer_text(&plain), "one two");
        }
        buffer_free(&packed);
        buffer_free(&plain);
    }
}

TEST(a_wrong_checksum_is_corrupt)
{
    struct buffer packed = {0};
    struct buffer plain = {0};
    pack_gzip(BYTES("an answer"), &packed);
    packed.data[packed.len - 8] ^= 1;
    assert_int_equal(decode("gzip", buffer_bytes(&packed), 64, 64, &plain), CORRUPT);
    buffer_free(&packed);
    buffer_free(&plain);
}

TEST(a_zstd_window_past_8_mib_is_refused)
{
    /* The magic number, no flags, the window's exponent less 10, and one last block of "x". */
    char frame[] = "\x28\xB5\x2F\xFD\x00?\x09\x00\x00x";
    struct buffer plain = {0};
    for (int bits = 23; bits <= 24; bits++) {
        frame[5] = (char)((bits - 10) << 3);
        assert_int_equal(decode("zstd", (struct bytes){frame, sizeof frame - 1}, 1, 64, &plain),
                         bits == 23 ? WHOLE : CORRUPT);
    }
    buffer_free(&plain);
}

TEST(other_codings_have_no_decoder)
{
    assert_null(decoder_new(BYTES("compress")));
    assert_null(decoder_new(BYTES("gzip, gzip")));
    assert_null(decoder_new(NO_BYTES));
}

RUN_TESTS(cmocka_unit_test(any_pieces_in_and_out_give_the_text_back),
          cmocka_unit_test(text_that_is_cut_anywhere_or_runs_on_is_not_whole),
          cmocka_unit_test(members_and_frames_may_follow_one_another),
          cmocka_unit_test(a_wrong_checksum_is_corrupt),
          cmocka_unit_test(a_zstd_window_past_8_mib_is_refused),
          cmocka_unit_test(other_codings_have_no_decoder))
