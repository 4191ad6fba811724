/* Output for people: escaped, aligned, and coloured on a terminal unless NO_COLOR is set. */
#pragma once

#include <glib.h>

typedef enum {
    AJ_STYLE_PLAIN,
    AJ_STYLE_STRONG,
    AJ_STYLE_FAINT,
    AJ_STYLE_GOOD,
    AJ_STYLE_BAD,
    AJ_STYLE_UNSURE,
} AjStyle;

typedef struct {
    const char *text; /* NULL is empty */
    AjStyle style;
} AjCell;

typedef struct AjTable AjTable;

AjTable *aj_table_new(void);
void aj_table_add_cells(AjTable *table, const AjCell *cells, gsize count);

/* Prints the table on standard output, and frees it. */
void aj_table_finish(AjTable *table);

void aj_print_cells(const AjCell *cells, gsize count);

/* clang-format off */
#define AJ_CELLS(...) (const AjCell[]){ __VA_ARGS__ }, sizeof((const AjCell[]){ __VA_ARGS__ }) / sizeof(AjCell)
#define AJ_PLAIN(text) { text, AJ_STYLE_PLAIN }
/* clang-format on */

/* Each cell is written { text, style }. aj_print_row() prints one row without a table. */
#define aj_table_add(table, ...) aj_table_add_cells(table, AJ_CELLS(__VA_ARGS__))
#define aj_print_row(...) aj_print_cells(AJ_CELLS(__VA_ARGS__))

/* Green for a verdict that grants, yellow for ask, and red for one that refuses. */
AjStyle aj_style_for_verdict(const char *verdict);

/* Colour for output other than tables. The code is an SGR parameter; a plain style has none. */
gboolean aj_wants_colour(void);
const char *aj_style_code(AjStyle style);
