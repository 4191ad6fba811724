#include "run/conversations.h"

#include <fcntl.h>
#include <stdlib.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/text.h"
#include "common/tree.h"
#include "jail/kept_copies.h"
#include "plan/command.h"
#include "plan/project_paths.h"
#include "protocol/parse_client.h"
#include "run/conversation_files.h"

enum {
    MAX_JAILS_BYTES = 128 << 20, /* in one search, since a jail can make any number of files */
};

typedef struct {
    const AjRun *run;
    AjResumeOptions resume;
    AjProjectPath path;
    int private_dir;
    int inside;  /* the jail's path.base, or -1 */
    int outside; /* the user's, or -1 */
} Places;

static void places_clear(Places *places)
{
    aj_project_path_clear(&places->path);
    aj_fd_clear(&places->private_dir);
    aj_fd_clear(&places->inside);
    aj_fd_clear(&places->outside);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Places, places_clear)

/* With -p PROFILE, the command may be another program, whose options mean other things. */
static gboolean runs_agent(const AjPlan *plan)
{
    if (*aj_policy_setting(plan->policy, AJ_SETTING_CONVERSATIONS)->value == '\0' ||
        plan->command[0] == NULL)
        return FALSE;

    g_auto(GStrv) own = aj_command_from_policy(plan->policy, NULL);
    g_autofree char *agent = own == NULL ? NULL : g_path_get_basename(*own);
    g_autofree char *program = g_path_get_basename(plan->command[0]);

    return g_strcmp0(agent, program) == 0;
}

static Places read_options(const AjRun *run)
{
    const AjPlan *plan = run->request->plan;

    return (
        Places){ run, aj_resume_options_read(plan->policy, plan->command + 1), { 0 }, -1, -1, -1 };
}

/* Returns FALSE if the jail has no conversations of its own, as under a grant of the real ones. */
static gboolean open_inside(Places *places)
{
    const AjRun *run = places->run;
    const AjPlan *plan = run->request->plan;
    const AjStorage *storage = &run->launch.storage;
    const char *on_disk = storage->kept_home != NULL ? storage->kept_home : storage->scratch;
    const char *setting = aj_policy_setting(plan->policy, AJ_SETTING_CONVERSATIONS)->value;

    if (!aj_project_path_expand(plan, setting, &places->path) ||
        aj_layout_lookup(plan->layout, places->path.base)->kind != AJ_MOUNT_PRIVATE)
        return FALSE;
    places->private_dir = on_disk != NULL
                              ? aj_tree_open(AT_FDCWD, on_disk, O_PATH | O_DIRECTORY)
                              : aj_tree_open(run->handles[AJ_HANDLE_MEMORY], "", O_PATH);
    places->inside = aj_project_path_open_stored(plan, places->private_dir, places->path.base);
    return TRUE;
}

/* A file that makes the helper fail is no conversation, and must not stop every later start. */
static AjConversation *find_inside(const Places *places, const AjResumeOptions *resume,
                                   gint64 since)
{
    AjConversation *found = aj_conversation_find(places->run->policy, places->inside,
                                                 places->path.rest, resume, since, MAX_JAILS_BYTES);

    /* The helper that read the jail's files must see none of the user's secrets. */
    aj_parse_stop();
    aj_parse_check(NULL);
    return found;
}

/* A rule of the user's beats the option. */
static AjConversation *find_outside(const Places *places, const AjResumeOptions *resume)
{
    g_autoptr(AjConversation) found = aj_conversation_find(
        places->run->policy, places->outside, places->path.rest, resume, 0, G_MAXINT64);
    g_autofree char *named =
        found == NULL ? NULL : g_build_filename(places->path.base, found->name, NULL);
    g_autofree char *real = named == NULL ? NULL : realpath(named, NULL);
    const AjGrant *grant =
        real == NULL ? NULL : aj_file_map_lookup(places->run->request->plan->files, real);

    return grant != NULL && grant->verdict == AJ_VERDICT_PRIVATE && aj_rule_is_built_in(grant->rule)
               ? g_steal_pointer(&found)
               : NULL;
}

/* Options can narrow a jail, but are not repeated, since one may hold a secret. */
static const char *remind_of_options(const AjRun *run)
{
    return run->request->has_options ? ", with this run's options added" : "";
}

static char *format_command(const AjRun *run, const AjConversation *conversation)
{
    const char *directory = run->policy->context->directory;
    /* -C has changed the working directory, but not this variable. */
    const char *typed_in = g_environ_getenv(run->policy->context->environment, "PWD");
    g_autofree char *here = typed_in == NULL ? NULL : realpath(typed_in, NULL);
    g_autofree char *there = aj_text_quote(directory);
    g_autofree char *profile = aj_text_quote(run->request->profile);
    g_autofree char *option = aj_resume_options_first(run->policy);
    GString *command = g_string_new("agentjail");

    if (here != NULL && strcmp(here, directory) != 0)
        g_string_append_printf(command, " -C %s", there);
    if (run->request->review != NULL)
        g_string_append(command, " --review");
    g_string_append_printf(command, " %s %s", profile, option != NULL ? option : "");
    if (conversation->id != NULL)
        g_string_append_printf(command, " %s", conversation->id);
    return g_string_free(command, FALSE);
}

/* The agent's own screen may cover the line, so the summary repeats it. */
static void warn(const AjRun *run, const char *text)
{
    aj_say("warning: %s", text);
    if (run->launch.is_terminal[STDOUT_FILENO])
        aj_summary_add_notice(run->decider->summary, "%s", text);
}

static void warn_of_others(const Places *places)
{
    const AjRun *run = places->run;
    g_autoptr(AjConversation) latest =
        find_outside(places, &(AjResumeOptions){ .is_unattended = TRUE });

    if (latest == NULL)
        return;

    const char *hint = aj_policy_setting(run->policy, AJ_SETTING_RESUME_HINT)->value;
    g_autofree char *command = format_command(run, latest);
    g_autofree char *cure = g_strdup_printf("to bring one in, give its id, as for the latest%s: %s",
                                            remind_of_options(run), command);
    g_autofree char *text =
        g_strdup_printf("%s finds only the jail's conversations, and none begun outside; %s",
                        places->resume.option, latest->id != NULL ? cure : hint);

    warn(run, text);
}

/* The jail's copy is the later one, but was made before the last turns outside. */
static void warn_if_parted(const Places *places, const AjConversation *users)
{
    const AjRun *run = places->run;
    g_autofree char *path = g_build_filename(places->path.base, users->name, NULL);
    g_autofree char *stored = aj_project_path_stored(run->request->plan, path);
    g_autofree char *copy = g_build_filename(run->launch.storage.kept_home, stored, NULL);
    g_autofree char *text = g_strdup_printf("this conversation also went on outside; the jail "
                                            "resumes its own later version, unless you remove %s",
                                            copy);

    if (users->changed > aj_tree_birth(copy))
        warn(run, text);
}

/* The jail's version is set aside unless the new one only continues it. */
static gboolean make_room(const Places *places, const char *stored, const GString *text)
{
    const AjRun *run = places->run;
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    AjKeptHome home = { run->launch.storage.kept_home, run->id, warnings, run->policy,
                        places->private_dir };
    g_autoptr(GString) old = aj_tree_read(places->private_dir, stored, text->len);

    if (old != NULL ? g_str_has_prefix(text->str, old->str) : errno != EFBIG)
        return TRUE;
    if (!aj_kept_copy_set_aside(&home, stored, "went on both in the jail and, later, outside"))
        return FALSE;
    aj_summary_add_warning(run->decider->summary, "%s", (const char *)warnings->pdata[0]);
    return TRUE;
}

/* The copy keeps the original's time, by which the agent and a later run tell the latest. */
static gboolean copy_in(const Places *places, const AjConversation *conversation, GError **error)
{
    const AjRun *run = places->run;
    g_autofree char *path = g_build_filename(places->path.base, conversation->name, NULL);
    g_autofree char *stored = aj_project_path_stored(run->request->plan, path);
    g_autoptr(GString) text =
        aj_conversation_read(places->outside, conversation->name, run->context.secrets, error);
    struct timespec time = { conversation->changed / 1000000000,
                             conversation->changed % 1000000000 };

    if (text == NULL) {
        g_prefix_error(error, "cannot bring in the conversation %s: ", path);
        return FALSE;
    }
    if (stored == NULL)
        return TRUE;

    aj_autofd int copy = make_room(places, stored, text) &&
                                 aj_tree_replace(places->private_dir, stored, S_IRUSR | S_IWUSR,
                                                 aj_tree_fill_lazily, text)
                             ? aj_tree_open_file(places->private_dir, stored)
                             : -1;
    return (copy >= 0 && futimens(copy, (struct timespec[]){ time, time }) == 0) ||
           aj_fail_errno(error, "cannot bring in the conversation %s", path);
}

gboolean aj_conversations_bring_in(AjRun *run, GError **error)
{
    if (!runs_agent(run->request->plan))
        return TRUE;

    g_auto(Places) places = read_options(run);
    if (places.resume.option == NULL || !open_inside(&places))
        return TRUE;
    if (places.path.marker == NULL || places.path.marked != NULL)
        places.outside = open(places.path.base, O_PATH | O_DIRECTORY | O_CLOEXEC);

    gboolean is_named = places.resume.id != NULL || places.resume.wants_latest;
    g_autoptr(AjConversation) own = is_named ? find_inside(&places, &places.resume, 0) : NULL;
    g_autoptr(AjConversation) users = is_named ? find_outside(&places, &places.resume) : NULL;
    gboolean done = TRUE;

    if (users != NULL ? users->id == NULL : own == NULL)
        warn_of_others(&places);
    else if (users != NULL && (own == NULL || users->changed > own->changed))
        done = copy_in(&places, users, error);
    else if (users != NULL && strcmp(users->name, own->name) == 0)
        warn_if_parted(&places, users);
    /* Codex finds its latest conversation in an index, which knows nothing of the copy. */
    if (users != NULL && users->id != NULL && (own == NULL || users->changed >= own->changed))
        run->launch.command =
            aj_resume_options_name_latest(&places.resume, run->request->plan->command, users->id);
    aj_parse_stop();
    return done && aj_parse_check(error);
}

void aj_conversations_finish(const AjRun *run)
{
    if (run->launch.storage.kept_home == NULL || !runs_agent(run->request->plan))
        return;

    /* A script that starts a new conversation expects no output of agentjail's. */
    g_auto(Places) places = read_options(run);
    if ((places.resume.option == NULL && !run->launch.is_terminal[STDERR_FILENO]) ||
        !open_inside(&places))
        return;

    /* Another jail may have a later conversation in the same home. */
    places.resume.is_unattended = TRUE;
    g_autoptr(AjConversation) found = find_inside(&places, &places.resume, run->started);
    if (found == NULL)
        found = find_inside(&places, &(AjResumeOptions){ .is_unattended = TRUE }, run->started);
    if (found == NULL)
        return;

    g_autofree char *command = format_command(run, found);
    aj_summary_add_notice(run->decider->summary, "to resume this conversation%s: %s",
                          remind_of_options(run), command);
}
