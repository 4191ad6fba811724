#include "plan/stand_ins.h"

#include <dirent.h>
#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/lookup_error.h"
#include "common/path.h"
#include "common/tree.h"
#include "policy/commands.h"
#include "policy/lookup.h"

enum {
    MAX_INTERPRETERS = 4,
    HEAD_SIZE = 256,
    /* The search of the project stops here, so that a large one starts no slower. */
    MAX_DIRECTORIES = 256,
    MAX_ENTRIES = 4096,
};

/* Searched as well as PATH. A relative one starts from the project. */
static const char usual_directories[] = "/usr/local/bin:/usr/local/sbin:/usr/bin:/usr/sbin:/bin:"
                                        "/sbin:.:bin:.venv/bin:node_modules/.bin";

static const char *const unsearched[] = { ".", "..", ".git", "node_modules", NULL };

/* git starts its subcommands from a second copy of itself, in one of these beside its bin. */
static const char *const git_exec_paths[] = { "../lib/git-core", "../libexec/git-core", NULL };

static const char *const common_interpreters[] = {
    "env", "sh", "bash", "zsh", "python", "python3", "node", "perl", "ruby", NULL,
};

typedef enum {
    MISSING,
    COVERED,
    UNCOVERED, /* at least one file of that name can run without meeting a stand-in */
} Coverage;

typedef struct {
    const AjPlan *plan;
    AjMachine *machine; /* gets the result */
    AjResolver *resolver;
    GPtrArray *directories; /* real paths, each once */
    GHashTable *by_name;    /* Coverage + 1 */
    gboolean only_granted;  /* it passes over the programs that the jail had at its start */
} Chooser;

static Coverage cover_name(Chooser *chooser, const char *name);

static gboolean can_execute(const char *path)
{
    if (access(path, X_OK) == 0)
        return TRUE;
    aj_lookup_error_note(path);
    return FALSE;
}

static void add_once(GPtrArray *paths, const char *path)
{
    if (!g_ptr_array_find_with_equal_func(paths, path, g_str_equal, NULL))
        g_ptr_array_add(paths, g_strdup(path));
}

static void add_directory(Chooser *chooser, const char *start, const char *directory)
{
    g_autofree char *path = g_build_filename(*directory == '/' ? "/" : start, directory, NULL);
    g_auto(AjResolved) place = { 0 };

    if (!can_execute(path))
        return;
    aj_resolve(chooser->resolver, path, &place);
    add_once(chooser->directories, place.real);
}

static void add_directories(Chooser *chooser, const char *start, const char *list)
{
    g_auto(GStrv) directories = g_strsplit(list != NULL ? list : "", ":", -1);

    for (char **directory = directories; *directory != NULL; directory++)
        add_directory(chooser, start, *directory);
}

/* Finds tools such as android/gradlew, nearest the top first. It follows no link to a directory. */
static void search_project(Chooser *chooser)
{
    const AjPolicy *policy = chooser->plan->policy;
    g_autoptr(GPtrArray) queue = g_ptr_array_new_with_free_func(g_free);
    guint seen = 0;

    g_ptr_array_add(queue, g_strdup(policy->context->project));
    for (guint i = 0; i < MIN(queue->len, MAX_DIRECTORIES) && seen < MAX_ENTRIES; i++) {
        const char *path = queue->pdata[i];
        DIR *directory = opendir(path);

        while (directory != NULL && seen++ < MAX_ENTRIES) {
            errno = 0;

            const struct dirent *entry = readdir(directory);
            if (entry == NULL)
                break;
            if (entry->d_type != DT_DIR && aj_commands_concern(policy, entry->d_name))
                add_once(chooser->directories, path);
            if (entry->d_type == DT_DIR && !g_strv_contains(unsearched, entry->d_name))
                g_ptr_array_add(queue, g_build_filename(path, entry->d_name, NULL));
        }
        aj_lookup_error_note(path);
        if (directory != NULL)
            closedir(directory);
    }
}

/* A mount point cannot be replaced, so none is made where the jail works. */
static gboolean can_be_covered(const AjPlan *plan, const AjMount *mount, const char *real)
{
    for (; mount != NULL; mount = mount->container)
        if (aj_mount_is_writable_host(mount) || mount->is_overlaid)
            return FALSE;
    return aj_path_beneath(real, plan->policy->context->project) == NULL;
}

/* A jail may have written this #! line, so it is only compared with known names. */
static Coverage cover_common_interpreters(Chooser *chooser, const char *line)
{
    Coverage coverage = MISSING;

    for (const char *const *name = common_interpreters; *name != NULL; name++) {
        g_autofree char *part = g_strconcat("/", *name, NULL);
        Coverage found =
            line == NULL || strstr(line, part) != NULL ? cover_name(chooser, *name) : MISSING;

        coverage = MAX(coverage, found);
    }
    return coverage;
}

/*
 * A script is never covered, since its interpreter must read it. The kernel tells the interpreter's
 * stand-in which script was executed.
 */
static Coverage cover_file(Chooser *chooser, const char *path, int depth)
{
    const AjPlan *plan = chooser->plan;
    g_auto(AjResolved) place = { 0 };
    char head[HEAD_SIZE] = "";

    if (*path != '/' || depth > MAX_INTERPRETERS || !can_execute(path))
        return MISSING;
    aj_resolve(chooser->resolver, path, &place);

    const AjMount *mount = aj_layout_lookup(plan->layout, place.real);
    if (!place.exists || !S_ISREG(place.status.st_mode) || mount->kind != AJ_MOUNT_HOST)
        return MISSING;
    if (chooser->only_granted && depth == 0 &&
        aj_mount_equal(mount, aj_layout_lookup(plan->start->layout, place.real)))
        return MISSING;

    aj_autofd int fd = aj_tree_open_file(AT_FDCWD, place.real);
    if (fd < 0 || read(fd, head, sizeof head - 1) < 0) {
        aj_lookup_error_note(place.real);
        return UNCOVERED;
    }
    if (g_str_has_prefix(head, ELFMAG) && can_be_covered(plan, mount, place.real)) {
        add_once(chooser->machine->covered, place.real);
        return COVERED;
    }
    if (!g_str_has_prefix(head, "#!"))
        return UNCOVERED;

    char *interpreter = head + 2 + strspn(head + 2, " \t");
    interpreter[strcspn(interpreter, " \t\n")] = '\0';

    if (!aj_file_map_is_tainted(plan->files, place.real, aj_nanoseconds(&place.status.st_ctim)))
        return cover_file(chooser, interpreter, depth + 1);
    return cover_common_interpreters(chooser, interpreter) == COVERED ? COVERED : UNCOVERED;
}

static Coverage cover_name(Chooser *chooser, const char *name)
{
    int known = GPOINTER_TO_INT(g_hash_table_lookup(chooser->by_name, name));
    Coverage coverage = MISSING;

    if (known != 0)
        return known - 1;
    /* An interpreter can be a script that leads back to this name. */
    g_hash_table_insert(chooser->by_name, (gpointer)name, GINT_TO_POINTER(MISSING + 1));
    for (guint i = 0; i < chooser->directories->len; i++) {
        g_autofree char *path = g_strconcat(chooser->directories->pdata[i], "/", name, NULL);
        Coverage found = cover_file(chooser, path, 0);

        coverage = MAX(coverage, found);
    }
    g_hash_table_insert(chooser->by_name, (gpointer)name, GINT_TO_POINTER(coverage + 1));
    return coverage;
}

static void add_git_exec_paths(Chooser *chooser)
{
    for (guint i = 0, count = chooser->directories->len; i < count; i++) {
        g_autofree char *path = g_strconcat(chooser->directories->pdata[i], "/git", NULL);
        g_auto(AjResolved) git = { 0 };

        if (!can_execute(path))
            continue;
        aj_resolve(chooser->resolver, path, &git);
        aj_path_pop(git.real);
        for (const char *const *each = git_exec_paths; *each != NULL; each++)
            add_directory(chooser, git.real, *each);
    }
}

static void cover_rule(Chooser *chooser, const AjRule *rule)
{
    AjMachine *machine = chooser->machine;
    gboolean is_any = strcmp(rule->words[0], "*") == 0;
    gboolean must_hold = !aj_rule_is_built_in(rule) && rule->verdict != AJ_VERDICT_ALLOW;
    Coverage coverage = is_any ? UNCOVERED : cover_name(chooser, rule->words[0]);

    /* It may be a script that lies elsewhere, or is made later. */
    if (coverage == MISSING && must_hold)
        cover_common_interpreters(chooser, NULL);
    else if (coverage == MISSING)
        cover_name(chooser, "env");

    if (coverage == UNCOVERED && must_hold)
        machine->uncovered_rule = rule;
    machine->wants_every_exec |=
        is_any || (coverage == UNCOVERED && rule->verdict != AJ_VERDICT_ALLOW);
}

static void find_directories(Chooser *chooser)
{
    const AjPlan *plan = chooser->plan;
    const AjPolicy *policy = plan->policy;

    add_directories(chooser, policy->context->directory,
                    g_environ_getenv(plan->environment, "PATH"));
    add_directories(chooser, policy->context->project, usual_directories);
    /* The command may have been given by its path, or found on a profile's search-path. */
    if (plan->program != NULL) {
        g_autofree char *directory = g_path_get_dirname(plan->program);

        add_directory(chooser, "/", directory);
    }
    add_git_exec_paths(chooser);
    if (policy->rules[AJ_SECTION_COMMANDS]->len > 0 && !chooser->only_granted)
        search_project(chooser);
}

void aj_stand_ins_choose(AjPlan *plan)
{
    const AjPolicy *policy = plan->policy;
    const GPtrArray *rules = policy->rules[AJ_SECTION_COMMANDS];
    g_autoptr(GPtrArray) destroying = aj_commands_list_destroying(policy);
    g_autoptr(GPtrArray) directories = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    Chooser chooser = { plan, &plan->machine, plan->files->resolver, directories, by_name, FALSE };
    gboolean wraps_git = plan->overlaid->len > 0 || aj_git_masks_cover_tracked(plan->git_masks);

    plan->machine.has_command_hook = rules->len + destroying->len > 0;
    if ((!plan->machine.has_command_hook && !wraps_git) || !(plan->features & AJ_HAS_MOUNTS))
        return;

    find_directories(&chooser);
    for (guint i = 0; i < rules->len; i++)
        cover_rule(&chooser, rules->pdata[i]);
    for (guint i = 0; i < destroying->len; i++)
        cover_name(&chooser, ((char **)destroying->pdata[i])[0]);
    /* See cli/git_wrapper.h. */
    if (wraps_git)
        cover_name(&chooser, "git");
}

static gboolean has_all(const AjPlan *plan, const GPtrArray *needed)
{
    for (guint i = 0; i < needed->len; i++) {
        const char *path = needed->pdata[i];

        /* A new mount at or above a program has no stand-in in it. */
        if (!g_ptr_array_find_with_equal_func(plan->machine.covered, path, g_str_equal, NULL) ||
            !aj_mount_equal(aj_layout_lookup(plan->layout, path),
                            aj_layout_lookup(plan->start->layout, path)))
            return FALSE;
    }
    return TRUE;
}

/* Whether the jail has each stand-in that a start would place for the rule. */
static gboolean has_stand_ins_for(const AjPlan *plan, const AjRule *rule)
{
    g_autoptr(GPtrArray) needed = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) directories = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(AjResolver) resolver = aj_resolver_new();
    AjMachine machine = { .covered = needed };
    Chooser chooser = { plan, &machine, resolver, directories, by_name, FALSE };
    AjLookupError lookup_error = { 0 };
    AjLookupError *outer = aj_lookup_error_use(&lookup_error);

    find_directories(&chooser);
    cover_rule(&chooser, rule);
    aj_lookup_error_use(outer);
    return has_all(plan, needed) && lookup_error.number == 0 && !machine.wants_every_exec &&
           plan->machine.covered->len > 0;
}

gboolean aj_stand_ins_check_change(const AjPlan *plan, const AjPlan *old, GError **error)
{
    g_autoptr(GPtrArray) rules = aj_policy_list_new(plan->policy, old->policy, AJ_SECTION_COMMANDS);

    for (guint i = 0; !plan->machine.listens_for_exec && i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        if (rule->verdict == AJ_VERDICT_ALLOW ||
            g_ptr_array_find(plan->start->policy->rules[AJ_SECTION_COMMANDS], rule, NULL) ||
            has_stand_ins_for(plan, rule))
            continue;

        g_autofree char *why = g_strdup_printf(
            "it would not see '%s' start, since no rule named that program at first",
            rule->words[0]);
        return aj_fail_not_live(error, why);
    }
    return TRUE;
}

gboolean aj_stand_ins_check_granted_files(const AjPlan *plan, GError **error)
{
    const GPtrArray *rules = plan->policy->rules[AJ_SECTION_COMMANDS];
    g_autoptr(GPtrArray) needed = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) directories = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    AjMachine machine = { .covered = needed };
    Chooser chooser = { plan, &machine, plan->files->resolver, directories, by_name, TRUE };

    if (plan->machine.listens_for_exec || rules->len == 0)
        return TRUE;
    find_directories(&chooser);
    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        if (rule->verdict == AJ_VERDICT_ALLOW ||
            (cover_name(&chooser, rule->words[0]) != UNCOVERED && has_all(plan, needed)))
            continue;

        g_autofree char *why = g_strdup_printf(
            "it would get the program '%s', and a rule for that command would not hold",
            rule->words[0]);
        return aj_fail_not_live(error, why);
    }
    return TRUE;
}
