#include "decide/summary.h"

#include "common/text.h"

enum {
    MAX_REFUSALS = 10,
    MAX_LINES = 20,
};

typedef struct {
    const char *subject;
    const char *program;
    const char *cure;
} Refusal;

struct AjSummary {
    Refusal refusals[MAX_REFUSALS];
    guint refusal_count;
    GStringChunk *texts;
    gboolean has_more;
    GPtrArray *notices;
    GPtrArray *warnings;
};

AjSummary *aj_summary_new(void)
{
    AjSummary *summary = g_new0(AjSummary, 1);

    summary->texts = g_string_chunk_new(256);
    summary->notices = g_ptr_array_new_with_free_func(g_free);
    summary->warnings = g_ptr_array_new_with_free_func(g_free);
    return summary;
}

void aj_summary_free(AjSummary *summary)
{
    g_string_chunk_free(summary->texts);
    g_ptr_array_unref(summary->notices);
    g_ptr_array_unref(summary->warnings);
    g_free(summary);
}

void aj_summary_add_refusal(AjSummary *summary, const char *subject, const char *program,
                            const char *cure)
{
    for (guint i = 0; i < summary->refusal_count; i++) {
        const Refusal *earlier = &summary->refusals[i];

        if (strcmp(earlier->subject, subject) == 0 && strcmp(earlier->cure, cure) == 0)
            return;
    }
    if (summary->refusal_count == MAX_REFUSALS) {
        summary->has_more = TRUE;
        return;
    }

    summary->refusals[summary->refusal_count++] = (Refusal){
        g_string_chunk_insert(summary->texts, subject),
        program == NULL ? NULL : g_string_chunk_insert(summary->texts, program),
        g_string_chunk_insert(summary->texts, cure),
    };
}

G_GNUC_PRINTF(2, 0) static void add_once(GPtrArray *lines, const char *format, va_list arguments)
{
    g_autofree char *line = g_strdup_vprintf(format, arguments);

    if (lines->len > MAX_LINES || g_ptr_array_find_with_equal_func(lines, line, g_str_equal, NULL))
        return;
    g_ptr_array_add(lines, lines->len < MAX_LINES ? g_steal_pointer(&line)
                                                  : g_strdup("and more; see agentjail log"));
}

void aj_summary_add_notice(AjSummary *summary, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    add_once(summary->notices, format, arguments);
    va_end(arguments);
}

void aj_summary_add_warning(AjSummary *summary, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    add_once(summary->warnings, format, arguments);
    va_end(arguments);
}

static void print_refusal(const Refusal *refusal)
{
    if (refusal->program == NULL)
        aj_say("refused %s", refusal->subject);
    else
        aj_say("refused %s (%s)", refusal->subject, refusal->program);
    aj_say("    %s", refusal->cure);
}

void aj_summary_print(const AjSummary *summary, const char *run_id, gboolean quiet)
{
    for (guint i = 0; !quiet && i < summary->refusal_count; i++)
        print_refusal(&summary->refusals[i]);
    if (!quiet && summary->has_more)
        aj_say("and more; see them all with: agentjail log %s", run_id);
    for (guint i = 0; !quiet && i < summary->notices->len; i++)
        aj_say("%s", (const char *)summary->notices->pdata[i]);
    for (guint i = 0; i < summary->warnings->len; i++)
        aj_say("%s", (const char *)summary->warnings->pdata[i]);
}
