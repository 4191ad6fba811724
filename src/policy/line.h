/* The syntax of one line of a profile. */
#pragma once

#include <glib.h>

typedef struct {
    char *section; /* a header's name; NULL on other lines */
    char *subject; /* of a rule, unquoted; NULL on a header and on an empty line */
    char *value;   /* as written, with its quotes */
} AjLine;

gboolean aj_line_parse(const char *text, AjLine *line, GError **error);

/* Parses "SUBJECT = VALUE" from an option, in which # and ; start no comment. */
gboolean aj_line_split(const char *text, AjLine *line, GError **error);

void aj_line_clear(AjLine *line);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjLine, aj_line_clear)

/* Removes the white space around `text`, and then one pair of quotes around the whole. */
char *aj_line_unquote(const char *text);

/* The items between commas, unquoted. Empty ones are left out. */
GStrv aj_line_split_list(const char *text);

/* The first word; *rest is what follows it. */
char *aj_line_first_word(const char *text, const char **rest);

/* "Allow \t PRIVATE" becomes "allow private". */
char *aj_line_normalize_words(const char *text);
