#include "decide/refusals.h"

enum {
    MAX_WANTS = 20000,
};

AjRefusals *aj_refusals_new(void)
{
    AjRefusals refusals = { g_ptr_array_new_with_free_func(g_free),
                            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                            g_string_chunk_new(4096), FALSE };

    return g_memdup2(&refusals, sizeof refusals);
}

void aj_refusals_free(AjRefusals *refusals)
{
    g_ptr_array_unref(refusals->all);
    g_hash_table_unref(refusals->seen);
    g_hash_table_unref(refusals->made);
    g_string_chunk_free(refusals->texts);
    g_free(refusals);
}

static const char *keep(AjRefusals *refusals, const char *text)
{
    return text == NULL || *text == '\0' ? NULL
                                         : g_string_chunk_insert_const(refusals->texts, text);
}

void aj_refusals_add(AjRefusals *refusals, const AjRefusal *want)
{
    if (refusals == NULL)
        return;
    if (refusals->all->len == MAX_WANTS) {
        refusals->has_overflowed = TRUE;
        return;
    }

    char *key = g_strdup_printf("%d %d %d %s %s\n%s", want->section, want->verdict, want->is_glance,
                                want->program != NULL ? want->program : "",
                                want->detail != NULL ? want->detail : "", want->subject);
    if (!g_hash_table_add(refusals->seen, key))
        return;

    AjRefusal *copy = g_memdup2(want, sizeof *want);
    copy->subject = keep(refusals, want->subject);
    copy->program = keep(refusals, want->program);
    copy->caution = keep(refusals, want->caution);
    copy->detail = keep(refusals, want->detail);
    g_ptr_array_add(refusals->all, copy);
}

void aj_refusals_add_refused(AjRefusals *refusals, const AjRefusal *want, const AjRule *rule)
{
    if (refusals == NULL || rule == NULL || rule->verdict != AJ_VERDICT_DENY) {
        aj_refusals_add(refusals, want);
        return;
    }

    g_autofree char *origin = aj_origin_format(&rule->origin);
    g_autofree char *caution = g_strconcat("is denied by ", origin, NULL);
    AjRefusal denied = *want;

    denied.caution = caution;
    aj_refusals_add(refusals, &denied);
}

void aj_refusals_note_made(AjRefusals *refusals, const char *path)
{
    if (g_hash_table_size(refusals->made) < MAX_WANTS)
        g_hash_table_add(refusals->made, g_strdup(path));
}
