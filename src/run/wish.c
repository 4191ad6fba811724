#include "run/wish.h"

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

G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjWish, aj_wish_free)

/* The links there would tell the jail which files the user's programs have open. */
static gboolean passes_proc(const AjResolved *place)
{
    for (guint i = 0; i < place->links->len; i++)
        if (aj_path_beneath(((const AjLink *)place->links->pdata[i])->path, "/proc") != NULL)
            return TRUE;
    return aj_path_beneath(place->real, "/proc") != NULL;
}

static gboolean read_path(AjWish *wish, const AjContext *context, const AjGrantMessage *message,
                          GError **error)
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
    if (!place.exists || (wish->file = aj_tree_open(AT_FDCWD, place.real, O_PATH)) < 0)
        return aj_fail(error, "%.300s does not exist outside the jail; check the path",
                       message->subject);

    g_autofree char *glob = aj_glob_escape(place.real);
    wish->path = g_steal_pointer(&place.real);
    wish->rule =
        aj_read_grant(AJ_SECTION_FILESYSTEM, glob, writes ? "write" : "read", context, error);
    return wish->rule != NULL;
}

/* A variable would bring a value of the user's environment into the jail. */
static gboolean is_literal(const char *text)
{
    return aj_text_matches("[ -#%-~]+", text);
}

/* The supervisor reads only the helper's spelling of the rule. */
static gboolean read_other(AjWish *wish, const AjContext *context, const AjGrantMessage *message,
                           GError **error)
{
    g_autoptr(GString) subject = g_string_new(message->subject);
    char *arguments[] = { (char *)aj_section_name(message->section), (char *)message->value, NULL };
    g_auto(GStrv) parts = aj_parse_apart(AJ_PARSE_GRANT, subject, arguments, NULL);

    if (parts == NULL || g_strv_length(parts) != 2 || !is_literal(parts[0]) ||
        !is_literal(parts[1]))
        return aj_fail(error, "this rule cannot be requested; write it in ASCII, with no $");
    wish->rule = aj_read_grant(message->section, parts[0], parts[1], context, error);
    return wish->rule != NULL;
}

static gboolean check_requestable(const AjWish *wish, const AjRunContext *run, GError **error)
{
    const AjRule *rule = wish->rule;
    g_autofree char *shown = aj_text_escape(wish->option);

    if (rule->verdict == AJ_VERDICT_ASK || rule->verdict == AJ_VERDICT_DENY)
        return aj_fail(error, "that would grant nothing; request 'allow'");
    if (g_utf8_strlen(shown, -1) >= AJ_QUESTION_LONGEST_SUBJECT)
        return aj_fail(error, "this is too long to show in a question; ask the user to run "
                              "agentjail grant");
    return rule->section != AJ_SECTION_SECRETS ||
           aj_secret_check_requestable(run->plan, run->secrets, rule, error);
}

AjWish *aj_wish_new(const AjRunContext *run, const AjGrantMessage *message, GError **error)
{
    const AjContext *context = run->plan->policy->context;
    g_autoptr(AjWish) wish = g_new(AjWish, 1);

    *wish = (AjWish){ .file = -1 };
    if (message->section >= AJ_SECTION_COUNT) {
        aj_fail(error, "the request is malformed");
        return NULL;
    }
    if (message->section == AJ_SECTION_FILESYSTEM ? !read_path(wish, context, message, error)
                                                  : !read_other(wish, context, message, error))
        return NULL;

    wish->option = aj_rule_format_option(wish->rule);
    wish->takes_host_value = wish->rule->section == AJ_SECTION_SECRETS &&
                             aj_secret_rule_takes_value(run->plan, run->secrets, wish->rule);
    return check_requestable(wish, run, error) ? g_steal_pointer(&wish) : NULL;
}

void aj_wish_free(AjWish *wish)
{
    g_clear_pointer(&wish->rule, aj_rule_free);
    aj_fd_clear(&wish->file);
    g_free(wish->option);
    g_free(wish->path);
    g_free(wish);
}

gboolean aj_wish_is_in_force(const AjWish *wish, const AjPlan *plan)
{
    if (wish->path == NULL) {
        const AjRule *rival = aj_policy_find_rival(plan->policy, wish->rule);

        return rival != NULL && aj_rule_equal(rival, wish->rule);
    }

    const AjMount *mount = aj_layout_lookup(plan->layout, wish->path);
    return mount->kind == AJ_MOUNT_HOST &&
           aj_grant_shows_host(aj_file_map_lookup(plan->files, wish->path)) &&
           (wish->rule->verdict == AJ_VERDICT_READ || aj_mount_is_writable_host(mount));
}

static gboolean is_shown_file(const AjWish *wish, const AjResolved *place)
{
    struct stat shown;

    return place->exists && strcmp(place->real, wish->path) == 0 &&
           fstat(wish->file, &shown) == 0 && shown.st_dev == place->status.st_dev &&
           shown.st_ino == place->status.st_ino;
}

gboolean aj_wish_check_plan(const AjWish *wish, const AjPlan *plan, GError **error)
{
    const GPtrArray *grants = plan->files->candidates;
    guint same = 0;
    guint others = 0;

    if (wish->takes_host_value)
        return aj_fail(error, "only agentjail grant can bind %s; ask the user to run that",
                       wish->rule->subject);
    for (guint i = 0; wish->path != NULL && i < grants->len; i++) {
        const AjGrant *grant = grants->pdata[i];

        if (grant->rule->origin.layer == AJ_LAYER_OPTIONS && aj_rule_equal(grant->rule, wish->rule))
            ++*(is_shown_file(wish, &grant->place) ? &same : &others);
    }
    return wish->path == NULL || (same > 0 && others == 0) ||
           aj_fail(error, "the path has been replaced since the question; request it again");
}
