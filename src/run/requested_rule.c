#include "run/requested_rule.h"

#include <fcntl.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "decide/question_text.h"
#include "policy/change.h"
#include "policy/expand.h"
#include "protocol/parse_client.h"
#include "secrets/binding.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjRequestedRule, aj_requested_rule_free)

/* The links there would tell the jail which files the user's programs have open. */
static gboolean passes_proc(const AjResolved *place)
{
    for (guint i = 0; i < place->links->len; i++)
        if (aj_path_beneath(((const AjLink *)place->links->pdata[i])->path, "/proc") != NULL)
            return TRUE;
    return aj_path_beneath(place->real, "/proc") != NULL;
}

static gboolean read_path(AjRequestedRule *requested, const AjContext *context,
                          const AjGrantMessage *message, GError **error)
{
    g_autoptr(AjResolver) resolver = aj_resolver_new_bounded();
    g_auto(AjResolved) place = { 0 };
    gboolean writes = strcmp(message->value, "write") == 0;

    if (*message->subject != '/' || (!writes && strcmp(message->value, "read") != 0))
        return aj_fail(error, "the request is malformed");

    aj_resolve(resolver, message->subject, &place);
    if (passes_proc(&place))
        return aj_fail(error, "the jail has a /proc of its own; name the file by its real path");
    if (strcmp(place.real, "/") == 0)
        return aj_fail(error, "all of / cannot be requested; name what you need in it");
    if (!place.exists || (requested->file = aj_tree_open(AT_FDCWD, place.real, O_PATH)) < 0)
        return aj_fail(error, "%.300s does not exist outside the jail; check the path",
                       message->subject);

    g_autofree char *glob = aj_glob_escape(place.real);
    requested->path = g_steal_pointer(&place.real);
    requested->rule =
        aj_read_grant(AJ_SECTION_FILESYSTEM, glob, writes ? "write" : "read", context, error);
    return requested->rule != NULL;
}

/* A variable would bring a value of the user's environment into the jail. */
static gboolean is_literal(const char *text)
{
    return aj_text_matches("[ -#%-~]+", text);
}

/* The supervisor reads only the helper's spelling of the rule. */
static gboolean read_other(AjRequestedRule *requested, const AjContext *context,
                           const AjGrantMessage *message, GError **error)
{
    g_autoptr(GString) subject = g_string_new(message->subject);
    char *arguments[] = { (char *)aj_section_name(message->section), (char *)message->value, NULL };
    g_auto(GStrv) parts = aj_parse_apart(AJ_PARSE_GRANT, subject, arguments, NULL);

    if (parts == NULL || g_strv_length(parts) != 2 || !is_literal(parts[0]) ||
        !is_literal(parts[1]))
        return aj_fail(error, "this rule cannot be requested; write it in ASCII, with no $");
    requested->rule = aj_read_grant(message->section, parts[0], parts[1], context, error);
    return requested->rule != NULL;
}

static gboolean check_requestable(const AjRequestedRule *requested, const AjRunContext *run,
                                  GError **error)
{
    const AjRule *rule = requested->rule;
    g_autofree char *shown = aj_text_escape(requested->option);

    if (rule->verdict == AJ_VERDICT_ASK || rule->verdict == AJ_VERDICT_DENY)
        return aj_fail(error, "that would grant nothing; request 'allow'");
    if (g_utf8_strlen(shown, -1) >= AJ_QUESTION_LONGEST_SUBJECT)
        return aj_fail(error, "this is too long to show in a question; ask the user to run "
                              "agentjail grant");
    return rule->section != AJ_SECTION_SECRETS ||
           aj_secret_check_requestable(run->plan, run->secrets, rule, error);
}

AjRequestedRule *aj_requested_rule_new(const AjRunContext *run, const AjGrantMessage *message,
                                       GError **error)
{
    const AjContext *context = run->plan->policy->context;
    g_autoptr(AjRequestedRule) requested = g_new(AjRequestedRule, 1);

    *requested = (AjRequestedRule){ .file = -1 };
    if (message->section >= AJ_SECTION_COUNT) {
        aj_fail(error, "the request is malformed");
        return NULL;
    }
    if (message->section == AJ_SECTION_FILESYSTEM ? !read_path(requested, context, message, error)
                                                  : !read_other(requested, context, message, error))
        return NULL;

    requested->option = aj_rule_format_option(requested->rule);
    requested->takes_host_value =
        requested->rule->section == AJ_SECTION_SECRETS &&
        aj_secret_rule_takes_value(run->plan, run->secrets, requested->rule);
    return check_requestable(requested, run, error) ? g_steal_pointer(&requested) : NULL;
}

void aj_requested_rule_free(AjRequestedRule *requested)
{
    g_clear_pointer(&requested->rule, aj_rule_free);
    aj_fd_clear(&requested->file);
    g_free(requested->option);
    g_free(requested->path);
    g_free(requested);
}

gboolean aj_requested_rule_is_in_force(const AjRequestedRule *requested, const AjPlan *plan)
{
    if (requested->path == NULL) {
        const AjRule *rival = aj_policy_find_rival(plan->policy, requested->rule);

        return rival != NULL && aj_rule_equal(rival, requested->rule);
    }

    const AjMount *mount = aj_layout_lookup(plan->layout, requested->path);
    return mount->kind == AJ_MOUNT_HOST &&
           aj_grant_shows_host(aj_file_map_lookup(plan->files, requested->path)) &&
           (requested->rule->verdict == AJ_VERDICT_READ || aj_mount_is_writable_host(mount));
}

static gboolean is_shown_file(const AjRequestedRule *requested, const AjResolved *place)
{
    struct stat shown;

    return place->exists && strcmp(place->real, requested->path) == 0 &&
           fstat(requested->file, &shown) == 0 && shown.st_dev == place->status.st_dev &&
           shown.st_ino == place->status.st_ino;
}

gboolean aj_requested_rule_check_plan(const AjRequestedRule *requested, const AjPlan *plan,
                                      GError **error)
{
    const GPtrArray *grants = plan->files->candidates;
    guint same = 0;
    guint others = 0;

    if (requested->takes_host_value)
        return aj_fail(error, "only agentjail grant can bind %s; ask the user to run that",
                       requested->rule->subject);
    for (guint i = 0; requested->path != NULL && i < grants->len; i++) {
        const AjGrant *grant = grants->pdata[i];

        if (grant->rule->origin.layer == AJ_LAYER_OPTIONS &&
            aj_rule_equal(grant->rule, requested->rule))
            ++*(is_shown_file(requested, &grant->place) ? &same : &others);
    }
    return requested->path == NULL || (same > 0 && others == 0) ||
           aj_fail(error, "the path has been replaced since the question; request it again");
}
