#include "cli/patch_printer.h"

#include <stdio.h>
#include <unistd.h>

#include "changes/patch.h"
#include "cli/pager.h"
#include "cli/table.h"
#include "common/text.h"

typedef struct {
    const AjReport *report;
    gboolean is_for_people; /* the output is a terminal, so `git apply` will not read it */
    gboolean is_coloured;
} Printer;

/* Git needs line ends and tabs as they are. Those, a BOM and joiners cannot control a terminal. */
static gsize harmless_length(const char *text)
{
    static const char *const harmless[] = { "\n",           "\r\n",         "\t",
                                            "\xef\xbb\xbf", "\xe2\x80\x8c", "\xe2\x80\x8d" };

    for (gsize i = 0; i < G_N_ELEMENTS(harmless); i++)
        if (*text == *harmless[i] && strncmp(text, harmless[i], strlen(harmless[i])) == 0)
            return strlen(harmless[i]);
    return strcmp(text, "\r") == 0;
}

static GString *escape_lines(const GString *text)
{
    GString *shown = g_string_sized_new(text->len);

    for (const char *start = text->str, *end; *start != '\0'; start = end + harmless_length(end)) {
        for (end = start; *end != '\0' && harmless_length(end) == 0;)
            end++;

        g_autofree char *piece = g_strndup(start, end - start);
        g_autofree char *escaped = aj_text_escape(piece);
        g_string_append_printf(shown, "%s%.*s", escaped, (int)harmless_length(end), end);
    }
    return shown;
}

static AjStyle style_of_hunk_line(char mark)
{
    return mark == '+'   ? AJ_STYLE_GOOD
           : mark == '-' ? AJ_STYLE_BAD
           : mark == '@' ? AJ_STYLE_FAINT
                         : AJ_STYLE_PLAIN;
}

/* `text` must be escaped already. With AJ_STYLE_PLAIN, a line's first character sets its style. */
static void print_lines(const Printer *printer, const char *prefix, const char *text, AjStyle style)
{
    for (gsize length; *text != '\0'; text += length + (text[length] == '\n')) {
        AjStyle own = style != AJ_STYLE_PLAIN ? style : style_of_hunk_line(*text);
        gboolean is_styled = printer->is_coloured && own != AJ_STYLE_PLAIN;

        length = strcspn(text, "\n");
        if (is_styled)
            printf("\033[%sm", aj_style_code(own));
        fputs(prefix, stdout);
        fwrite(text, 1, length, stdout);
        fputs(is_styled ? "\033[0m\n" : "\n", stdout);
    }
}

G_GNUC_PRINTF(3, 4)
static void print_note(const Printer *printer, AjStyle style, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *note = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_autofree char *escaped = aj_text_escape(note);
    print_lines(printer, "# ", escaped, style);
}

static void print_commit(const Printer *printer, const AjCommit *commit)
{
    g_autoptr(GDateTime) time =
        g_date_time_new_from_unix_utc(CLAMP(commit->time, 0, G_GINT64_CONSTANT(1) << 37));
    g_autofree char *date = g_date_time_format_iso8601(time);
    g_autofree char *id = aj_text_escape(commit->id);
    g_auto(GStrv) lines = g_strsplit(g_strchomp(commit->message), "\n", -1);

    print_lines(printer, "commit ", id, AJ_STYLE_UNSURE);
    aj_print("Author: %s", commit->author);
    aj_print("Date:   %s", date);
    putchar('\n');
    for (char **line = lines; *line != NULL; line++)
        aj_print("    %s", *line);
    putchar('\n');
    for (char **file = commit->files; *file != NULL; file++)
        aj_print("  * %s", *file);
    putchar('\n');
}

static gboolean print_as_binary(const Printer *printer, const AjPatch *patch, GError **error)
{
    if (printer->is_for_people) {
        puts("Binary files differ");
        return TRUE;
    }

    g_autoptr(GString) data = aj_differ_compare(printer->report->differ, AJ_DIFF_BINARY,
                                                patch->before, patch->after, error);
    g_autoptr(GString) escaped = data == NULL ? NULL : escape_lines(data);

    if (escaped != NULL)
        fputs(escaped->str, stdout);
    return escaped != NULL;
}

static gboolean print_one(const Printer *printer, const AjChange *change, const AjPatch *patch,
                          GError **error)
{
    g_autofree char *name = aj_report_name(change);
    g_autoptr(GString) shown = patch->hunks == NULL ? NULL : escape_lines(patch->hunks);
    gboolean is_exact = shown != NULL && !patch->has_nuls && g_string_equal(shown, patch->hunks);

    if (patch->is_too_large) {
        print_note(printer, AJ_STYLE_UNSURE, "%s %s, which is too large for a patch",
                   aj_report_verb(change), name);
        return TRUE;
    }
    /* `git apply` refuses a whole patch that has such a path. */
    if (change->kind == AJ_CHANGE_GIT || g_ascii_strcasecmp(change->name, ".git") == 0) {
        print_note(printer, AJ_STYLE_STRONG, "%s %s:", aj_report_verb(change), name);
        print_lines(printer, "# ", shown != NULL ? shown->str : "(binary)", AJ_STYLE_PLAIN);
        return TRUE;
    }
    /* A header of one line: only mode bits that git does not track have changed. */
    if (strchr(patch->header->str, '\n')[1] == '\0')
        return TRUE;
    /* The jail must not be able to hide a file from the reader by adding one control character. */
    if (shown != NULL && !is_exact && !printer->is_for_people) {
        print_note(printer, AJ_STYLE_FAINT,
                   "%s has control characters, so its patch is binary; spelled out:", name);
        print_lines(printer, "# ", shown->str, AJ_STYLE_FAINT);
    }

    print_lines(printer, "", patch->header->str, AJ_STYLE_STRONG);
    if (shown == NULL || (!is_exact && !printer->is_for_people))
        return print_as_binary(printer, patch, error);
    if (shown->len > 0)
        print_lines(printer, "", patch->names->str, AJ_STYLE_STRONG);
    print_lines(printer, "", shown->str, AJ_STYLE_PLAIN);
    return TRUE;
}

static gboolean print_change(const Printer *printer, const AjChange *change, GError **error)
{
    const AjReport *report = printer->report;
    g_autofree char *name = aj_report_name(change);
    g_autoptr(GPtrArray) patches =
        aj_patches_make(change, report->hash_length, report->differ, error);
    mode_t before = change->before.mode;
    mode_t after = change->after.mode;

    if (patches == NULL)
        return FALSE;
    if (change->kind == AJ_CHANGE_WATCHED)
        print_note(printer, AJ_STYLE_UNSURE, "watched: programs outside the jail obey %s", name);
    if ((before & S_IFMT) == (after & S_IFMT) && before != after)
        print_note(printer, AJ_STYLE_FAINT, "mode of %s: %04o -> %04o", name, before & ALLPERMS,
                   after & ALLPERMS);
    else if (aj_change_is_directory(change))
        print_note(printer, AJ_STYLE_FAINT, "%s %s", aj_report_verb(change), name);

    for (guint i = 0; i < patches->len; i++)
        if (!print_one(printer, change, patches->pdata[i], error))
            return FALSE;
    return TRUE;
}

/* It is a comment, since `git apply` would put it into the file. */
static void print_staged(const Printer *printer, const AjStaged *staged)
{
    g_autoptr(GString) shown = staged->hunks == NULL ? NULL : escape_lines(staged->hunks);

    if (staged->is_removed)
        return;
    print_note(printer, AJ_STYLE_STRONG, "what is staged differs from the file %s:", staged->name);
    print_lines(printer, "# ", shown != NULL ? shown->str : "(binary or unreadable)",
                AJ_STYLE_PLAIN);
}

static gboolean print_all(const Printer *printer, GError **error)
{
    const AjReport *report = printer->report;
    g_autoptr(GPtrArray) remarks = aj_report_remarks(report, G_MAXUINT);

    for (guint i = 0; i < remarks->len; i++)
        print_note(printer, AJ_STYLE_UNSURE, "%s", (const char *)remarks->pdata[i]);
    if (remarks->len > 0)
        putchar('\n');
    for (guint i = 0; i < report->history.commits->len; i++)
        print_commit(printer, &g_array_index(report->history.commits, AjCommit, i));
    for (guint i = 0; i < report->git_files->len; i++) {
        const AjChange *change = report->git_files->pdata[i];

        if (aj_report_shows_text(change) && !print_change(printer, change, error))
            return FALSE;
    }
    for (guint i = 0; i < report->staged->len; i++)
        print_staged(printer, &g_array_index(report->staged, AjStaged, i));
    for (guint i = 0; i < report->listed->len && !ferror(stdout); i++)
        if (!print_change(printer, report->listed->pdata[i], error))
            return FALSE;
    return TRUE;
}

gboolean aj_print_patch(const AjReport *report, GError **error)
{
    Printer printer = { report, isatty(STDOUT_FILENO), aj_wants_colour() };
    AjPager pager;

    aj_pager_open(&pager, report->changes->project.path);
    gboolean printed = print_all(&printer, error);
    aj_pager_close(&pager);
    return printed;
}
