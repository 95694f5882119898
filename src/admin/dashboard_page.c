/* dashboard_page.c: the files of dashboard/, which the assembler copies into the program. They are
 * the same for everyone and hold no data, so they need no token. */
#include "admin/pages.h"
#include "base/alloc.h"

#define SCRIPT "text/javascript; charset=utf-8"

/* Name, extension and type. The first is the page itself. */
#define FILES(X)                               \
    X(index, html, "text/html; charset=utf-8") \
    X(style, css, "text/css; charset=utf-8")   \
    X(icon, svg, "image/svg+xml")              \
    X(api, js, SCRIPT)                         \
    X(calls, js, SCRIPT)                       \
    X(dom, js, SCRIPT)                         \
    X(escalations, js, SCRIPT)                 \
    X(main, js, SCRIPT)                        \
    X(plots, js, SCRIPT)                       \
    X(situation, js, SCRIPT)                   \
    X(upstreams, js, SCRIPT)                   \
    X(words, js, SCRIPT)

#define EMBED(name, extension, type)                                     \
    __asm__(".pushsection .rodata\n"                                     \
            ".globl dashboard_" #name "\n"                               \
            "dashboard_" #name ":\n"                                     \
            ".incbin \"src/admin/dashboard/" #name "." #extension "\"\n" \
            ".byte 0\n"                                                  \
            ".popsection");                                              \
    extern const char dashboard_##name[] __attribute__((visibility("hidden")));
FILES(EMBED)

#define ROW(name, extension, type) {#name "." #extension, type, dashboard_##name},
static const struct file {
    const char *name;
    const char *type;
    const char *text;
} files[] = {FILES(ROW)};

static void show(struct page *page, const struct file *file)
{
    page->content_type = file->type;
    buffer_append_text(&page->body, file->text);
}

void page_dashboard(struct admin *admin, const struct page_request *request, struct page *page)
{
    (void)admin;
    (void)request;
    show(page, &files[0]);
}

void page_dashboard_file(struct admin *admin, const struct page_request *request, struct page *page)
{
    (void)admin;
    for (size_t i = 1; i < COUNT_OF(files); i++)
        if (bytes_is(request->argument, files[i].name)) {
            show(page, &files[i]);
            return;
        }
    page_fail(page, 404, "The dashboard is at /, and has no such file.");
}
