/* Escaping, matching and printing text. */
#pragma once

#include <glib.h>

/* FALSE for what could steer a terminal or reorder a line: controls, bidi marks and the like. */
gboolean aj_text_is_plain(gunichar character);

/* Escapes each character that is not plain, as in \x1b or \u202e. */
char *aj_text_escape(const char *text);

/* Like aj_text_escape(), but cut to about `limit` characters. */
char *aj_text_escape_short(const char *text, glong limit);

/* The candidate that `word` most resembles. The list ends with NULL and is not empty. */
const char *aj_text_nearest(const char *word, const char *const *candidates);

/* Like aj_text_nearest(), but NULL unless `word` could be a typing error for that candidate. */
const char *aj_text_find_misspelt(const char *word, const char *const *candidates);

/* Quotes a word for a shell, if it needs that. */
char *aj_text_quote(const char *word);

/* Now, as RFC 3339 has it, in UTC and to the microsecond. */
char *aj_text_timestamp(void);

/* What follows `key` on the first line that starts with it, as in /proc. NULL if none does. */
const char *aj_text_after_key(const char *text, const char *key);
/* Like aj_text_after_key(), but returns a number. 0 if there is none. */
gint64 aj_text_number_after_key(const char *text, const char *key);

/* Whether a regular expression, which must be a constant, matches all of the bytes of `text`. */
gboolean aj_text_matches(const char *pattern, const char *text);

/* Matches a pattern with * and ?. GLib's matcher would read past the end of invalid UTF-8. */
gboolean aj_text_fits(const char *pattern, const char *text);

/* For sorting arrays of strings. */
int aj_text_compare_indirect(gconstpointer a, gconstpointer b);

/* Prints "agentjail: " and one escaped line on standard error. */
void aj_say(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* One escaped line on standard output. */
void aj_print(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Asks on standard error. `line` gets the answer, trimmed, and is empty where none comes. */
void aj_ask_line(const char *question, char *line, gsize size);

static inline GString *aj_text_copy(const GString *text)
{
    return g_string_new_len(text->str, (gssize)text->len);
}
