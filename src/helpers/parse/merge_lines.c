/* Unlike git's merge, this accepts changes to neighbouring lines, and two additions at one place.
 */
#include "helpers/parse/merge.h"

enum {
    /* A change that needs a larger table counts as one edit. */
    MAX_TABLE_CELLS = 1 << 22,
    MAX_EDITS_TRIED_SINGLY = 100,
};

/* The base's lines from `start` up to `end` are replaced by `count` lines. */
typedef struct {
    guint start;
    guint end;
    char **lines;
    guint count;
    gboolean is_left_out;
    gboolean includes_hosts; /* it stands for an edit of the host's too */
} Edit;

typedef struct {
    char **base;
    GArray *hosts;
    GArray *jails;
} Merge;

static GStrv split_lines(const char *text)
{
    GStrv lines = g_strsplit(text, "\n", -1);
    guint count = g_strv_length(lines);

    if (count > 0 && *lines[count - 1] == '\0')
        g_clear_pointer(&lines[count - 1], g_free);
    return lines;
}

static void add_edit(GArray *edits, Edit edit)
{
    if (edit.end > edit.start || edit.count > 0)
        g_array_append_val(edits, edit);
}

/* Finds the edits that keep a longest common subsequence of the lines. */
static GArray *find_edits(char **base, char **side)
{
    GArray *edits = g_array_new(FALSE, FALSE, sizeof(Edit));
    guint rows = g_strv_length(base);
    guint columns = g_strv_length(side);
    guint same = 0;

    for (; rows > 0 && columns > 0 && strcmp(*base, *side) == 0; rows--, columns--, same++)
        base++, side++;
    while (rows > 0 && columns > 0 && strcmp(base[rows - 1], side[columns - 1]) == 0)
        rows--, columns--;

    gsize width = (gsize)columns + 1;
    gboolean fits = (rows + 1) * width <= MAX_TABLE_CELLS;
    g_autofree guint *common = fits ? g_new0(guint, (rows + 1) * width) : NULL;
    Edit edit = { same, same, side, 0, FALSE, FALSE };

    for (guint i = fits ? rows : 0; i-- > 0;)
        for (guint j = columns; j-- > 0;)
            common[i * width + j] =
                strcmp(base[i], side[j]) == 0
                    ? common[(i + 1) * width + j + 1] + 1
                    : MAX(common[(i + 1) * width + j], common[i * width + j + 1]);
    for (guint i = 0, j = 0; fits && i < rows && j < columns;) {
        if (strcmp(base[i], side[j]) == 0) {
            add_edit(edits, (Edit){ edit.start, same + i, edit.lines, side + j - edit.lines, FALSE,
                                    FALSE });
            edit.start = same + ++i;
            edit.lines = side + ++j;
        } else if (common[(i + 1) * width + j] >= common[i * width + j + 1]) {
            i++;
        } else {
            j++;
        }
    }
    add_edit(edits, (Edit){ edit.start, same + rows, edit.lines, side + columns - edit.lines, FALSE,
                            FALSE });
    return edits;
}

/* Whether the lines of `part` are the first or the last of `whole`. */
static gboolean is_part_of(const Edit *part, const Edit *whole)
{
    gboolean is_head = part->count <= whole->count;
    gboolean is_tail = is_head;

    for (guint i = 0; i < part->count && (is_head || is_tail); i++) {
        is_head &= strcmp(part->lines[i], whole->lines[i]) == 0;
        is_tail &= strcmp(part->lines[i], whole->lines[whole->count - part->count + i]) == 0;
    }
    return is_head || is_tail;
}

/* Leaves out one of each two edits that cannot both be made. Returns whether a change is lost. */
static gboolean settle(Edit *host, Edit *jail)
{
    gboolean same_place = host->start == jail->start && host->end == jail->end;
    gboolean overlap = host->start < jail->end && jail->start < host->end;

    if (same_place && is_part_of(jail, host) && (jail->count > 0 || host->count == 0)) {
        jail->is_left_out = TRUE;
    } else if (same_place && is_part_of(host, jail) && host->count > 0) {
        host->is_left_out = jail->includes_hosts = TRUE;
    } else if (overlap) {
        jail->is_left_out = TRUE;
        return TRUE;
    }
    return FALSE;
}

static gboolean starts_section(const Edit *edit)
{
    for (guint i = 0; i < edit->count; i++) {
        char first = edit->lines[i][strspn(edit->lines[i], " \t\r")];

        if (first != '\0' && first != '#' && first != ';')
            return first == '[';
    }
    return FALSE;
}

/* Of two additions at one place, a new section goes last, so that it takes no key of the other's.
 */
static gboolean goes_before(const Edit *jail, const Edit *host)
{
    if (jail->start != host->start || jail->end != host->end)
        return jail->start < host->start || (jail->start == host->start && jail->end < host->end);
    return starts_section(host) && !starts_section(jail);
}

static char *apply_edits(const Merge *merge)
{
    const Edit *host = (const Edit *)merge->hosts->data;
    const Edit *jail = (const Edit *)merge->jails->data;
    GString *text = g_string_new(NULL);
    guint at = 0;

    for (guint h = 0, j = 0; h < merge->hosts->len || j < merge->jails->len;) {
        const Edit *edit =
            h == merge->hosts->len || (j < merge->jails->len && goes_before(&jail[j], &host[h]))
                ? &jail[j++]
                : &host[h++];

        if (edit->is_left_out)
            continue;
        for (; at < edit->start; at++)
            g_string_append_printf(text, "%s\n", merge->base[at]);
        for (guint i = 0; i < edit->count; i++)
            g_string_append_printf(text, "%s\n", edit->lines[i]);
        at = MAX(at, edit->end);
    }
    for (; merge->base[at] != NULL; at++)
        g_string_append_printf(text, "%s\n", merge->base[at]);
    return g_string_free(text, FALSE);
}

/* Counts each section and each key in column `side` of `counts`. TOML's [[arrays]] may repeat. */
static void count_keys(const char *text, GHashTable *counts, int side)
{
    g_auto(GStrv) lines = split_lines(text);
    const char *section = "";

    for (char **each = lines; *each != NULL; each++) {
        char *line = g_strstrip(*each);
        char *equals = strchr(line, '=');

        if (*line == '[')
            section = line;
        else if (equals != NULL && *line != '#' && *line != ';' && *line != '{')
            *equals = '\0';
        else
            continue;
        if (g_str_has_prefix(section, "[["))
            continue;

        g_autofree char *key = g_strconcat(section, "\n", g_strchomp(line), NULL);
        if (!g_hash_table_contains(counts, key))
            g_hash_table_insert(counts, g_strdup(key), g_new0(guint, 3));
        ((guint *)g_hash_table_lookup(counts, key))[side]++;
    }
}

static gboolean is_miscounted(gpointer key, gpointer value, gpointer data)
{
    const guint *count = value;

    (void)key, (void)data;
    return count[2] < MIN(count[0], count[1]) || count[2] > MAX(count[0], count[1]);
}

static gboolean keeps_keys(const Merge *merge, const AjMergeTexts *texts)
{
    g_autoptr(GHashTable) counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autofree char *merged = apply_edits(merge);

    count_keys(texts->host, counts, 0);
    count_keys(texts->jail, counts, 1);
    count_keys(merged, counts, 2);
    return g_hash_table_find(counts, is_miscounted, NULL) == NULL;
}

/* Takes back all of the jail's edits, and then makes each that spoils no key. */
static void keep_harmless_edits(const Merge *merge, const AjMergeTexts *texts)
{
    g_autoptr(GPtrArray) wanted = g_ptr_array_new();

    for (guint i = 0; i < merge->jails->len; i++) {
        Edit *edit = &g_array_index(merge->jails, Edit, i);

        if (!edit->is_left_out && !edit->includes_hosts && wanted->len < MAX_EDITS_TRIED_SINGLY)
            g_ptr_array_add(wanted, edit);
        edit->is_left_out = TRUE;
    }
    for (guint i = 0; i < merge->hosts->len; i++)
        g_array_index(merge->hosts, Edit, i).is_left_out = FALSE;
    for (guint i = 0; i < wanted->len; i++) {
        Edit *edit = wanted->pdata[i];

        edit->is_left_out = FALSE;
        edit->is_left_out = !keeps_keys(merge, texts);
    }
}

char *aj_merge_lines(const AjMergeTexts *texts, gboolean has_keys, gboolean *conflict)
{
    g_auto(GStrv) base = split_lines(texts->base);
    g_auto(GStrv) host = split_lines(texts->host);
    g_auto(GStrv) jail = split_lines(texts->jail);
    g_autoptr(GArray) hosts = find_edits(base, host);
    g_autoptr(GArray) jails = find_edits(base, jail);
    Merge merge = { base, hosts, jails };

    for (guint h = 0; h < hosts->len; h++)
        for (guint j = 0; j < jails->len; j++)
            *conflict |= settle(&g_array_index(hosts, Edit, h), &g_array_index(jails, Edit, j));
    if (has_keys && !keeps_keys(&merge, texts)) {
        *conflict = TRUE;
        keep_harmless_edits(&merge, texts);
    }
    return apply_edits(&merge);
}

/* Returns the place of the `count` lines of `block` in `lines`, or NULL. */
static char **find_block(char **lines, char **block, guint count)
{
    for (; *lines != NULL; lines++) {
        guint same = 0;

        while (same < count && g_strcmp0(lines[same], block[same]) == 0)
            same++;
        if (same == count)
            return lines;
    }
    return NULL;
}

char *aj_restore_lines(const AjMergeTexts *texts)
{
    g_auto(GStrv) base = g_strsplit(texts->base, "\n", -1);
    g_auto(GStrv) host = g_strsplit(texts->host, "\n", -1);
    g_auto(GStrv) jail = g_strsplit(texts->jail, "\n", -1);
    g_autoptr(GArray) edits = find_edits(base, host);
    g_autoptr(GPtrArray) lines = g_ptr_array_new();
    char **rest = jail;

    for (guint i = 0; i < edits->len; i++) {
        const Edit *edit = &g_array_index(edits, Edit, i);
        /* The jail may add a line between two secrets, unless one of them has several lines. */
        guint parts = edit->end - edit->start == edit->count ? edit->count : 1;
        guint length = (edit->end - edit->start) / parts;

        for (guint part = 0; part < parts; part++) {
            char **found = length == 0 ? NULL : find_block(rest, base + edit->start + part, length);

            if (found == NULL)
                return NULL;
            while (rest < found)
                g_ptr_array_add(lines, *rest++);
            for (guint j = 0; j < edit->count / parts; j++)
                g_ptr_array_add(lines, edit->lines[part + j]);
            rest += length;
        }
    }
    while (*rest != NULL)
        g_ptr_array_add(lines, *rest++);
    g_ptr_array_add(lines, NULL);
    return g_strjoinv("\n", (char **)lines->pdata);
}
