/* Run at build time: prints the default seccomp programs as C. */
#include <linux/filter.h>
#include <seccomp.h>

#include "host/filter_builder.h"

static const char *const names[] = {
    [AJ_FILTER_ALLOWLIST] = "allowlist",
    [AJ_FILTER_GUARDS] = "guards",
    [AJ_FILTER_GATED_GUARDS] = "gated_guards",
    [AJ_FILTER_EXEC_GUARDS] = "exec_guards",
    [AJ_FILTER_GATED_EXEC_GUARDS] = "gated_exec_guards",
    [AJ_FILTER_FIXED_AFFINITY] = "fixed_affinity",
    [AJ_FILTER_LANDLOCK_ONLY] = "landlock_only",
    [AJ_FILTER_NO_UNIX_SOCKETS] = "no_unix_sockets",
    [AJ_FILTER_BROKER] = "broker",
    [AJ_FILTER_KEEPER] = "keeper",
    [AJ_FILTER_DIFF] = "diff",
    [AJ_FILTER_PARSE] = "parse",
};

static void print_program(const char *name, const GString *compiled)
{
    const struct sock_filter *steps = (const void *)compiled->str;
    gsize count = compiled->len / sizeof *steps;

    g_print("\nstatic struct sock_filter %s[] = {\n", name);
    for (gsize i = 0; i < count; i++)
        g_print("    { %#x, %u, %u, %#x },\n", steps[i].code, steps[i].jt, steps[i].jf, steps[i].k);
    g_print("};\nconst struct sock_fprog aj_filter_%s = { %zu, %s };\n", name, count, name);
}

int main(int argc, char **argv)
{
    guint32 architecture = argc == 2 ? seccomp_arch_resolve_name(argv[1]) : 0;

    if (architecture == 0) {
        g_printerr("usage: %s x86_64|aarch64\n", argv[0]);
        return 2;
    }

    g_print("#include \"common/filter.h\"\n");
    for (AjFilterKind kind = 0; kind < G_N_ELEMENTS(names); kind++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(GString) compiled = aj_filter_build(kind, architecture, NULL, &error);

        if (compiled == NULL) {
            g_printerr("%s: %s\n", names[kind], error->message);
            return 1;
        }
        print_program(names[kind], compiled);
    }
    return 0;
}
