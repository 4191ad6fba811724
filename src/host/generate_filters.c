/* Run at build time: prints the default seccomp programs as C. */
#include <seccomp.h>

#include "host/filter_builder.h"

static void print_program(const GString *compiled)
{
    const struct sock_filter *steps = (const void *)compiled->str;
    gsize count = compiled->len / sizeof *steps;

    g_print("{ %zu, (struct sock_filter[]){\n", count);
    for (gsize i = 0; i < count; i++)
        g_print("    { %#x, %u, %u, %#x },\n", steps[i].code, steps[i].jt, steps[i].jf, steps[i].k);
    g_print("} },\n");
}

int main(int argc, char **argv)
{
    guint32 architecture = argc == 2 ? seccomp_arch_resolve_name(argv[1]) : 0;

    if (architecture == 0) {
        g_printerr("usage: %s x86_64|aarch64\n", argv[0]);
        return 2;
    }

    g_print("#include \"common/filter.h\"\n");
    g_print("const struct sock_fprog aj_filters[AJ_FILTER_COUNT] = {\n");
    for (AjFilterKind kind = 0; kind < AJ_FILTER_LEARNING_ALLOWLIST; kind++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(GString) compiled = aj_filter_build(kind, architecture, NULL, &error);

        if (compiled == NULL) {
            g_printerr("filter %u: %s\n", kind, error->message);
            return 1;
        }
        print_program(compiled);
    }
    g_print("};\n");
    return 0;
}
