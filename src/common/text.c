#include "common/text.h"

#include <stdio.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

gboolean aj_text_is_plain(gunichar character)
{
    switch (g_unichar_type(character)) {
    case G_UNICODE_CONTROL:
    case G_UNICODE_FORMAT:
    case G_UNICODE_LINE_SEPARATOR:
    case G_UNICODE_PARAGRAPH_SEPARATOR:
        return FALSE;
    default:
        return TRUE;
    }
}

char *aj_text_escape(const char *text)
{
    GString *escaped = g_string_new(NULL);

    while (*text != '\0') {
        gunichar character = g_utf8_get_char_validated(text, -1);

        if (!g_unichar_validate(character)) {
            g_string_append_printf(escaped, "\\x%02x", (guchar)*text++);
            continue;
        }
        if (aj_text_is_plain(character))
            g_string_append_unichar(escaped, character);
        else if (character < 0x80)
            g_string_append_printf(escaped, "\\x%02x", character);
        else
            g_string_append_printf(escaped, "\\u%04x", character);
        text = g_utf8_next_char(text);
    }
    return g_string_free(escaped, FALSE);
}

char *aj_text_escape_short(const char *text, glong limit)
{
    g_autofree char *escaped = aj_text_escape(text);

    if (g_utf8_strlen(escaped, -1) <= limit)
        return g_steal_pointer(&escaped);
    *g_utf8_offset_to_pointer(escaped, limit) = '\0';
    return g_strconcat(escaped, "...", NULL);
}

/* Edits between two words, in any letter case. A swap of neighbours is one edit. */
static guint edit_distance(const char *a, const char *b)
{
    enum {
        LONGEST = 40
    };
    guint distance[LONGEST + 1][LONGEST + 1];
    gsize rows = strnlen(a, LONGEST);
    gsize columns = strnlen(b, LONGEST);

    for (gsize i = 0; i <= rows; i++) {
        for (gsize j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                distance[i][j] = i + j;
                continue;
            }

            gboolean same = g_ascii_tolower(a[i - 1]) == g_ascii_tolower(b[j - 1]);
            guint best = MIN(distance[i - 1][j], distance[i][j - 1]) + 1;

            best = MIN(best, distance[i - 1][j - 1] + (same ? 0 : 1));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, distance[i - 2][j - 2] + 1);
            distance[i][j] = best;
        }
    }
    return distance[rows][columns];
}

static guint measure_difference(const char *word, const char *candidate)
{
    guint distance = edit_distance(word, candidate);

    /* People shorten and lengthen words: "env", "claude", "readonly". */
    if (strlen(word) >= 3 && strlen(candidate) >= 3 &&
        (g_str_has_prefix(candidate, word) || g_str_has_prefix(word, candidate)))
        return MIN(distance, 2);
    return distance;
}

const char *aj_text_nearest(const char *word, const char *const *candidates)
{
    const char *nearest = candidates[0];

    for (; *candidates != NULL; candidates++)
        if (measure_difference(word, *candidates) < measure_difference(word, nearest))
            nearest = *candidates;
    return nearest;
}

const char *aj_text_find_misspelt(const char *word, const char *const *candidates)
{
    const char *nearest = aj_text_nearest(word, candidates);
    guint most = strlen(word) > 4 || g_str_has_prefix(nearest, word) ? 2 : 1;

    return strlen(word) > 1 && measure_difference(word, nearest) <= most ? nearest : NULL;
}

char *aj_text_quote(const char *word)
{
    return aj_text_matches("[-A-Za-z0-9_./:=@+,%]+", word) ? g_strdup(word) : g_shell_quote(word);
}

char *aj_text_timestamp(void)
{
    struct timespec now;
    struct tm utc;
    char seconds[32];

    clock_gettime(CLOCK_REALTIME, &now);
    strftime(seconds, sizeof seconds, "%FT%T", gmtime_r(&now.tv_sec, &utc));
    return g_strdup_printf("%s.%06ldZ", seconds, now.tv_nsec / 1000);
}

gboolean aj_text_fits(const char *pattern, const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);

    return g_pattern_match_simple(pattern, valid);
}

gboolean aj_text_matches(const char *pattern, const char *text)
{
    static GHashTable *compiled;

    if (compiled == NULL)
        compiled = g_hash_table_new(NULL, NULL);
    if (!g_hash_table_contains(compiled, pattern)) {
        g_autofree char *whole = g_strconcat("^(?:", pattern, ")\\z", NULL);

        g_hash_table_insert(compiled, (gpointer)pattern, g_regex_new(whole, G_REGEX_RAW, 0, NULL));
    }
    return g_regex_match(g_hash_table_lookup(compiled, pattern), text, 0, NULL);
}

int aj_text_compare_indirect(gconstpointer a, gconstpointer b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

G_GNUC_PRINTF(3, 0)
static void put_line(FILE *stream, const char *prefix, const char *format, va_list arguments)
{
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    g_autofree char *escaped = aj_text_escape(line);

    fprintf(stream, "%s%s\n", prefix, escaped);
}

void aj_say(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    put_line(stderr, "agentjail: ", format, arguments);
    va_end(arguments);
}

void aj_print(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    put_line(stdout, "", format, arguments);
    va_end(arguments);
}

const char *aj_text_after_key(const char *text, const char *key)
{
    for (; text != NULL; text = strchr(text, '\n')) {
        text += *text == '\n';
        if (g_str_has_prefix(text, key))
            return text + strlen(key);
    }
    return NULL;
}

gint64 aj_text_number_after_key(const char *text, const char *key)
{
    const char *value = aj_text_after_key(text, key);

    return value == NULL ? 0 : g_ascii_strtoll(value, NULL, 10);
}

void aj_ask_line(const char *question, char *line, gsize size)
{
    /* Drop pending input: it may be typed ahead, or a terminal's reply that a jail provoked. */
    fflush(stdout);
    tcflush(STDIN_FILENO, TCIFLUSH);
    fprintf(stderr, "agentjail: %s ", question);

    gssize length = read(STDIN_FILENO, line, size - 1);
    if (length <= 0)
        fputc('\n', stderr);
    line[MAX(length, 0)] = '\0';
    g_strstrip(line);
}
