#include "learn/wants.h"

enum {
    MAX_WANTS = 20000,
};

AjWants *aj_wants_new(void)
{
    AjWants wants = { g_ptr_array_new_with_free_func(g_free),
                      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                      g_string_chunk_new(4096), FALSE };

    return g_memdup2(&wants, sizeof wants);
}

void aj_wants_free(AjWants *wants)
{
    g_ptr_array_unref(wants->all);
    g_hash_table_unref(wants->seen);
    g_hash_table_unref(wants->made);
    g_string_chunk_free(wants->texts);
    g_free(wants);
}

static const char *keep(AjWants *wants, const char *text)
{
    return text == NULL || *text == '\0' ? NULL : g_string_chunk_insert_const(wants->texts, text);
}

void aj_wants_add(AjWants *wants, const AjWant *want)
{
    if (wants == NULL)
        return;
    if (wants->all->len == MAX_WANTS) {
        wants->has_overflowed = TRUE;
        return;
    }

    char *key = g_strdup_printf("%d %d %d %s %s\n%s", want->section, want->verdict, want->is_glance,
                                want->program != NULL ? want->program : "",
                                want->detail != NULL ? want->detail : "", want->subject);
    if (!g_hash_table_add(wants->seen, key))
        return;

    AjWant *copy = g_memdup2(want, sizeof *want);
    copy->subject = keep(wants, want->subject);
    copy->program = keep(wants, want->program);
    copy->caution = keep(wants, want->caution);
    copy->detail = keep(wants, want->detail);
    g_ptr_array_add(wants->all, copy);
}

void aj_wants_add_refused(AjWants *wants, const AjWant *want, const AjRule *rule)
{
    if (wants == NULL || rule == NULL || rule->verdict != AJ_VERDICT_DENY) {
        aj_wants_add(wants, want);
        return;
    }

    g_autofree char *origin = aj_origin_format(&rule->origin);
    g_autofree char *caution = g_strconcat("is denied by ", origin, NULL);
    AjWant denied = *want;

    denied.caution = caution;
    aj_wants_add(wants, &denied);
}

void aj_wants_note_made(AjWants *wants, const char *path)
{
    if (g_hash_table_size(wants->made) < MAX_WANTS)
        g_hash_table_add(wants->made, g_strdup(path));
}
