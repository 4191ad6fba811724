#include "policy/kept.h"

#include "common/error.h"
#include "common/path.h"
#include "policy/change.h"
#include "policy/decode.h"
#include "policy/expand.h"
#include "policy/reader.h"

typedef gboolean (*Matches)(const AjRule *line, const AjRule *rule);

static const char *name_lines(const AjKeptFile *file)
{
    return file->layer == AJ_LAYER_ANSWERS ? "answers" : "grants";
}

static char *make_mark(const AjKeptFile *file)
{
    return g_strdup_printf("# agentjail %s, format ", name_lines(file));
}

static gboolean check_answer(const AjRule *rule, GError **error)
{
    return ((rule->section == AJ_SECTION_NETWORK || rule->section == AJ_SECTION_COMMANDS ||
             rule->section == AJ_SECTION_HTTP || rule->section == AJ_SECTION_SERVICES) &&
            rule->verdict != AJ_VERDICT_ASK) ||
           (rule->section == AJ_SECTION_PORTS && rule->verdict == AJ_VERDICT_DENY) ||
           aj_fail(error, "this is not an answer; keep only allow and deny lines, under "
                          "[network], [commands], [http] and [services]");
}

GPtrArray *aj_kept_parse(const AjKeptFile *file, const GString *text, GError **error)
{
    g_autofree char *mark = make_mark(file);

    if (g_str_has_prefix(text->str, mark) &&
        g_ascii_strtoll(text->str + strlen(mark), NULL, 10) != 1) {
        aj_fail(error, "%s:1: a newer agentjail wrote these %s; upgrade", file->path,
                name_lines(file));
        return NULL;
    }

    g_autoptr(GPtrArray) rules =
        aj_read_profile(text->str, text->len, file->path, file->layer, file->context, error);
    for (guint i = 0; rules != NULL && i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        if (file->layer == AJ_LAYER_ANSWERS ? check_answer(rule, error)
                                            : aj_rule_check_grantable(rule, error))
            continue;
        g_prefix_error(error, "%s:%u: ", file->path, rule->origin.line);
        return NULL;
    }
    return g_steal_pointer(&rules);
}

static const AjRule *find_line(const GPtrArray *rules, guint line)
{
    for (guint i = 0; i < rules->len; i++)
        if (((const AjRule *)rules->pdata[i])->origin.line == line)
            return rules->pdata[i];
    return NULL;
}

/* The line of the section's last rule, or 0. */
static guint find_section_end(const GPtrArray *rules, AjSection section)
{
    guint line = 0;

    for (guint i = 0; i < rules->len; i++)
        if (((const AjRule *)rules->pdata[i])->section == section)
            line = ((const AjRule *)rules->pdata[i])->origin.line;
    return line;
}

/* Drops the lines that match `rule`, and puts `added`, unless it is NULL, in the rule's section. */
static GString *edit(const AjKeptFile *file, const GString *text, const AjRule *rule,
                     Matches is_dropped, const char *added, GError **error)
{
    g_autoptr(GPtrArray) rules = aj_kept_parse(file, text, error);
    g_auto(GStrv) lines = rules == NULL ? NULL : aj_decode_lines(text->str, text->len, error);
    if (lines == NULL)
        return NULL;

    guint section_end = find_section_end(rules, rule->section);
    GString *result = g_string_new(NULL);
    gboolean is_changed = added != NULL;

    for (guint line = 1; lines[line - 1] != NULL; line++) {
        const AjRule *found = find_line(rules, line);

        if (found != NULL && is_dropped(found, rule))
            is_changed = TRUE;
        else
            g_string_append_printf(result, "%s\n", lines[line - 1]);
        if (added != NULL && line == section_end)
            g_string_append(result, added);
    }
    if (added != NULL && section_end == 0)
        g_string_append_printf(result, "\n[%s]\n%s", aj_section_name(rule->section), added);
    return is_changed
               ? result
               : g_string_append_len(g_string_truncate(result, 0), text->str, (gssize)text->len);
}

/* A path in the project is written relative to it, so that each worktree gets its own file. */
static char *format_line(const AjKeptFile *file, const AjRule *rule)
{
    g_autofree char *project = aj_glob_escape(file->context->project);
    const char *inside =
        rule->section == AJ_SECTION_FILESYSTEM ? aj_path_beneath(rule->subject, project) : NULL;
    g_autofree char *relative = inside != NULL ? g_strconcat("./", inside, NULL) : NULL;
    g_autofree char *subject =
        aj_rule_format_subject(relative != NULL ? &(AjRule){ .subject = relative } : rule);
    g_autofree char *value = aj_rule_format_value(rule);

    return g_strdup_printf("%s = %s\n", subject, value);
}

/* A path can hold what no line can, such as a line break, and must not then add other rules. */
static gboolean check_line(const AjKeptFile *file, const AjRule *rule, const char *line,
                           GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);

    g_string_printf(text, "[%s]\n%s", aj_section_name(rule->section), line);

    g_autoptr(GPtrArray) rules = aj_kept_parse(file, text, NULL);
    return (rules != NULL && rules->len == 1 && aj_rule_equal(rules->pdata[0], rule)) ||
           aj_fail(error, "%s cannot be written as a line of a profile; leave --always out",
                   rule->subject);
}

GString *aj_kept_add(const AjKeptFile *file, const GString *text, const AjRule *rule,
                     GError **error)
{
    g_autofree char *mark = make_mark(file);
    g_autofree char *line = format_line(file, rule);
    g_autoptr(GString) fresh = g_string_new(NULL);

    g_string_printf(fresh, "%s1\n# Each line %s in %s. Edit or remove them freely.\n", mark,
                    file->layer == AJ_LAYER_ANSWERS ? "replaces an 'ask'" : "widens every jail",
                    file->context->repository != NULL ? "one repository" : "all your projects");
    if (file->layer == AJ_LAYER_GRANTS && !check_line(file, rule, line, error))
        return NULL;
    return edit(file, text != NULL ? text : fresh, rule, aj_rule_has_same_key, line, error);
}

GString *aj_kept_remove(const AjKeptFile *file, const GString *text, const AjRule *rule,
                        GError **error)
{
    return edit(file, text, rule, aj_rule_is_revoked_by, NULL, error);
}
