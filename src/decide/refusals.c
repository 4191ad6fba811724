#include "decide/refusals.h"

enum {
    MAX_REFUSALS = 20000,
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
    g_hash_table_unref(refusals->created);
    g_string_chunk_free(refusals->texts);
    g_free(refusals);
}

static const char *copy_text(AjRefusals *refusals, const char *text)
{
    return text == NULL || *text == '\0' ? NULL
                                         : g_string_chunk_insert_const(refusals->texts, text);
}

void aj_refusals_add(AjRefusals *refusals, const AjRefusal *refusal, const AjRule *rule)
{
    if (refusals->all->len == MAX_REFUSALS) {
        refusals->has_overflowed = TRUE;
        return;
    }

    char *key = g_strdup_printf("%d %d %d %s %s\n%s", refusal->section, refusal->verdict,
                                refusal->is_probe, refusal->program != NULL ? refusal->program : "",
                                refusal->detail != NULL ? refusal->detail : "", refusal->subject);
    if (!g_hash_table_add(refusals->seen, key))
        return;

    gboolean is_denied = rule != NULL && rule->verdict == AJ_VERDICT_DENY;
    g_autofree char *origin = is_denied ? aj_origin_format(&rule->origin) : NULL;
    g_autofree char *denial = is_denied ? g_strconcat("is denied by ", origin, NULL) : NULL;
    AjRefusal *copy = g_memdup2(refusal, sizeof *refusal);
    copy->subject = copy_text(refusals, refusal->subject);
    copy->program = copy_text(refusals, refusal->program);
    copy->warning = copy_text(refusals, is_denied ? denial : refusal->warning);
    copy->detail = copy_text(refusals, refusal->detail);
    g_ptr_array_add(refusals->all, copy);
}

void aj_refusals_note_created(AjRefusals *refusals, const char *path)
{
    if (g_hash_table_size(refusals->created) < MAX_REFUSALS)
        g_hash_table_add(refusals->created, g_strdup(path));
}
