#include "guard/rebase.h"

#include <fcntl.h>

#include "common/text.h"
#include "common/tree.h"

#define BUILT_IN "(ort|recursive|resolve|octopus|ours|subtree)"

enum {
    MAX_BYTES = 16 << 20,
};

/* An unknown strategy is a program. Git reads a sequencer's todo list without its exec lines. */
static const struct {
    const char *name;
    const char *harmless; /* a line */
    gboolean has_comments;
} files[] = {
    { "git-rebase-todo",
      "(?s)[ \\t]*(#.*|(pick|reword|edit|squash|fixup|break|drop|label|reset|merge|update-ref|noop|"
      "[presfbdltmu])([ \\t].*)?)?",
      TRUE },
    { "opts",
      "(?s)\\[options\\]|\\tstrategy = " BUILT_IN "|\\t(?!(?i)strategy\\b(?!-))[-a-z]+ = [^\\\\]*|",
      TRUE },
    { "strategy", BUILT_IN "?", FALSE },
    { "apply-opt",
      "( ?'-([Cpq]\\d*|-(whitespace=[-a-z]+|ignore-whitespace|ignore-space-change|reject))')*",
      FALSE },
};

/* Returns the text with its other lines commented out or, without comments, an empty one. */
static GString *make_harmless(const GString *text, const char *harmless, gboolean has_comments)
{
    g_auto(GStrv) lines = g_strsplit(text->str, "\n", -1);
    GString *result = g_string_new(NULL);

    for (char **line = lines; *line != NULL; line++) {
        gboolean is_harmless = aj_text_matches(harmless, *line);

        if (!is_harmless && !has_comments)
            return g_string_truncate(result, 0);
        g_string_append_printf(result, "%s%s%s", is_harmless ? "" : "# ", *line,
                               line[1] != NULL ? "\n" : "");
    }
    return result;
}

gboolean aj_rebase_hold(AjHeld *held, const char *run, const char *directory, GError **error)
{
    for (gsize i = 0; i < G_N_ELEMENTS(files); i++) {
        g_autofree char *path = g_build_filename(directory, files[i].name, NULL);
        g_autoptr(GString) text = aj_tree_read(AT_FDCWD, path, MAX_BYTES);
        g_autoptr(GString) base =
            text == NULL ? NULL : make_harmless(text, files[i].harmless, files[i].has_comments);
        struct stat status;

        if (lstat(path, &status) < 0 || (text != NULL && g_string_equal(base, text)))
            continue;

        /* `git am` fails without its apply-opt, and a rebase with an empty strategy. */
        gboolean is_removed = text == NULL || strcmp(files[i].name, "strategy") == 0;
        if (text == NULL) {
            aj_held_append_quarantined(held, run, path);
        } else if (!aj_held_add(held, run, AJ_HELD_REBASE, path,
                                (AjHeldVersion){ is_removed ? 0 : status.st_mode, base },
                                (AjHeldVersion){ status.st_mode, text },
                                "commands in an unfinished rebase", error)) {
            return FALSE;
        }
        aj_held_find(held, path)->state = AJ_HELD_MOVING;
    }
    return TRUE;
}
