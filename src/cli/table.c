#include "cli/table.h"

#include <stdio.h>
#include <unistd.h>

#include "common/text.h"

enum {
    MAX_COLUMNS = 11,
    /* One very long cell does not push the whole column out. */
    WIDEST_ALIGNED = 56,
};

typedef struct {
    gsize count;
    char *texts[MAX_COLUMNS];
    AjStyle styles[MAX_COLUMNS];
} Row;

struct AjTable {
    GArray *rows;
    guint widths[MAX_COLUMNS];
};

static const char *const style_codes[] = {
    [AJ_STYLE_STRONG] = "1", [AJ_STYLE_FAINT] = "2",   [AJ_STYLE_GOOD] = "32",
    [AJ_STYLE_BAD] = "31",   [AJ_STYLE_UNSURE] = "33",
};

const char *aj_style_code(AjStyle style)
{
    return style_codes[style];
}

gboolean aj_wants_colour(void)
{
    const char *refusal = g_getenv("NO_COLOR");

    return (refusal == NULL || *refusal == '\0') && g_strcmp0(g_getenv("TERM"), "dumb") != 0 &&
           isatty(STDOUT_FILENO);
}

static guint measure(const char *text)
{
    guint width = 0;

    for (; *text != '\0'; text = g_utf8_next_char(text)) {
        gunichar character = g_utf8_get_char(text);

        width += character < 0x80                   ? 1
                 : g_unichar_iszerowidth(character) ? 0
                                                    : 1 + g_unichar_iswide(character);
    }
    return width;
}

AjTable *aj_table_new(void)
{
    AjTable *table = g_new0(AjTable, 1);

    table->rows = g_array_new(FALSE, FALSE, sizeof(Row));
    return table;
}

void aj_table_add_cells(AjTable *table, const AjCell *cells, gsize count)
{
    Row row = { .count = MIN(count, MAX_COLUMNS) };

    while (row.count > 0 &&
           (cells[row.count - 1].text == NULL || *cells[row.count - 1].text == '\0'))
        row.count--;
    for (gsize i = 0; i < row.count; i++) {
        row.texts[i] = aj_text_escape(cells[i].text == NULL ? "" : cells[i].text);
        row.styles[i] = cells[i].style;

        guint width = measure(row.texts[i]);
        if (i + 1 < row.count && width <= WIDEST_ALIGNED)
            table->widths[i] = MAX(table->widths[i], width);
    }
    g_array_append_val(table->rows, row);
}

static void print_row(const AjTable *table, const Row *row, gboolean coloured)
{
    for (gsize i = 0; i < row->count; i++) {
        int width = (int)measure(row->texts[i]);

        if (coloured && row->styles[i] != AJ_STYLE_PLAIN)
            printf("\033[%sm%s\033[0m", style_codes[row->styles[i]], row->texts[i]);
        else
            fputs(row->texts[i], stdout);
        if (i + 1 < row->count && width + table->widths[i] > 0)
            printf("%*s", MAX((int)table->widths[i] - width, 0) + 1, "");
        g_free(row->texts[i]);
    }
    putchar('\n');
}

void aj_table_finish(AjTable *table)
{
    gboolean coloured = aj_wants_colour();

    for (guint i = 0; i < table->rows->len; i++)
        print_row(table, &g_array_index(table->rows, Row, i), coloured);
    g_array_unref(table->rows);
    g_free(table);
}

void aj_print_cells(const AjCell *cells, gsize count)
{
    AjTable *table = aj_table_new();

    aj_table_add_cells(table, cells, count);
    aj_table_finish(table);
}

AjStyle aj_style_for_verdict(const char *verdict)
{
    static const char *const granting[] = { "allow",  "allow private", "read", "write",   "copy",
                                            "redact", "sync",          "pass", "publish", NULL };
    static const char *const refusing[] = { "deny", "hide", "drop", NULL };

    if (verdict == NULL)
        return AJ_STYLE_PLAIN;
    if (strcmp(verdict, "ask") == 0)
        return AJ_STYLE_UNSURE;
    return g_strv_contains(granting, verdict)   ? AJ_STYLE_GOOD
           : g_strv_contains(refusing, verdict) ? AJ_STYLE_BAD
                                                : AJ_STYLE_PLAIN;
}
