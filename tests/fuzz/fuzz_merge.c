/* Three versions of a settings file, separated by NULs, merged as each kind of file. */
#include "fuzz.h"
#include "helpers/parse/merge.h"
#include "helpers/parse/parsers.h"

void fuzz(AjBytes input)
{
    g_autoptr(GString) all = g_string_new_len((const char *)input.data, (gssize)input.length);
    char *names[] = { "a.md", "a.toml", "a.jsonc" };

    g_string_append_len(all, "\0\0", 2);
    char *base = all->str;
    char *host = base + strlen(base) + 1;
    g_autoptr(GString) jail = g_string_new(host + strlen(host) + 1);

    for (gsize i = 0; i < G_N_ELEMENTS(names); i++) {
        g_auto(GStrv) answer =
            aj_parse_merge(jail, (char *[]){ names[i], "known", base, host, "last*", NULL });

        require(g_strv_length(answer) == 2);
    }

    g_strfreev(aj_parse_other_projects(jail, (char *[]){ "/src/a", "/src", "projects", NULL }));
    g_strfreev(aj_parse_unredact(jail, (char *[]){ base, host, NULL }));

    /* If only one side has changed, the result is that side's, with its last line ended. */
    AjMergeTexts one_sided[] = { { base, host, base }, { base, base, host } };
    for (gsize i = 0; i < G_N_ELEMENTS(one_sided); i++) {
        gboolean conflict = FALSE;
        g_autofree char *merged = aj_merge_lines(&one_sided[i], TRUE, &conflict);

        require(!conflict && g_str_has_prefix(merged, host) && strlen(merged) <= strlen(host) + 1);
    }
}
