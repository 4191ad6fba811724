#include "learn/access.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/path.h"
#include "learn/warnings.h"
#include "plan/reach.h"

/* The jail has its own version of these, or programs try them routinely and do not need them. */
static const char *const ignored_paths[] = {
    "/proc",          "/dev/pts",    "/dev/ptmx",     "/dev/fd",
    "/dev/stdin",     "/dev/stdout", "/dev/stderr",   "/sys/fs/selinux",
    "/sys/fs/cgroup", "/run/nscd",   "/var/run/nscd", "/run/systemd/userdb",
    "/dev/log",
};

enum {
    /* Work on a path grows with the square of its depth, and holds up the supervisor. */
    MAX_DEPTH = 48,
};

static int open_in_jail(const AjAccessJudge *judge, const char *path)
{
    struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT };

    return syscall(SYS_openat2, judge->root, path, &how, sizeof how);
}

static gboolean is_in_jail(const AjAccessJudge *judge, const char *path)
{
    aj_autofd int fd = open_in_jail(judge, path);

    return fd >= 0;
}

char *aj_access_find_interpreter(const AjAccessJudge *judge, const char *path)
{
    aj_autofd int found = open_in_jail(judge, path);
    g_autofree char *link = aj_fd_path(found);
    char head[256] = "";
    struct stat status;

    aj_autofd int fd = fstat(found, &status) == 0 && S_ISREG(status.st_mode)
                           ? open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC)
                           : -1;
    if (read(fd, head, sizeof head - 1) < 2 || !g_str_has_prefix(head, "#!"))
        return NULL;

    const char *name = head + 2 + strspn(head + 2, " \t");
    return *name == '/' ? g_strndup(name, strcspn(name, " \t\n")) : NULL;
}

static gboolean is_ignored(const char *path)
{
    for (gsize i = 0; i < G_N_ELEMENTS(ignored_paths); i++)
        if (aj_path_beneath(path, ignored_paths[i]) != NULL)
            return TRUE;
    return FALSE;
}

static gboolean is_too_deep(const char *path)
{
    guint depth = 0;

    for (const char *slash = path; (slash = strchr(slash, '/')) != NULL; slash++)
        depth++;
    return depth > MAX_DEPTH;
}

static gboolean is_worth_judging(const AjResolved *place)
{
    for (guint i = 0; i < place->links->len; i++)
        if (is_ignored(((const AjLink *)place->links->pdata[i])->path))
            return FALSE;
    return !is_ignored(place->real) && !is_too_deep(place->real);
}

static gboolean is_private_to_jail(const AjAccessJudge *judge, const char *real)
{
    const AjMount *mount = aj_layout_lookup(judge->run->plan->layout, real);

    return mount->kind == AJ_MOUNT_PRIVATE || mount->kind == AJ_MOUNT_SCRATCH ||
           aj_mount_is_git_copy(mount);
}

static gboolean is_hidden(const AjAccessJudge *judge, const char *real)
{
    return aj_warnings_find_rule(judge->run->plan, real, AJ_VERDICT_HIDE) != NULL;
}

static gboolean refuses_reading(const AjAccessJudge *judge, const char *path,
                                const AjResolved *place, AjFileUse use)
{
    if (!place->exists || (use != AJ_USE_STAT && access(place->real, R_OK) < 0))
        return FALSE;
    /* A hidden path exists in the jail, but as a mask. */
    return !is_in_jail(judge, path) || (use != AJ_USE_STAT && is_hidden(judge, place->real));
}

/* `target` is the file or, for a change of name, its directory. */
static gboolean refuses_writing(const AjAccessJudge *judge, const char *path,
                                const AjResolved *target)
{
    const AjReach *reach = aj_path_lookup_deepest(judge->reach, target->real);

    return target->exists && access(target->real, W_OK) == 0 &&
           !((reach->can_write || is_private_to_jail(judge, target->real)) &&
             is_in_jail(judge, path));
}

static gboolean refuses(const AjAccessJudge *judge, const char *path, const AjResolved *place,
                        AjFileUse use)
{
    return use >= AJ_USE_WRITE ? refuses_writing(judge, path, place)
                               : refuses_reading(judge, path, place, use);
}

/* Prefers the jail's spelling if a rule could recreate its symlinks. Otherwise the real path. */
static char *choose_name(const AjAccessJudge *judge, const char *path, const AjResolved *place)
{
    g_autofree char *plain = g_canonicalize_filename(path, NULL);
    const AjLink *first = place->links->len > 0 ? place->links->pdata[0] : NULL;

    if (first != NULL && aj_path_beneath(plain, first->path) != NULL &&
        aj_layout_lookup(judge->run->plan->layout, first->path)->kind != AJ_MOUNT_HOST &&
        aj_file_map_untrusted_link(judge->run->plan->files, place) == NULL &&
        strstr(path, "/../") == NULL && !g_str_has_suffix(path, "/..") && !is_too_deep(plain))
        return g_steal_pointer(&plain);
    return g_strdup(place->real);
}

/* A granted file can still be missing in the jail: under review, or if it was only just created. */
static gboolean is_granted(const AjAccessJudge *judge, const char *real, gboolean writes)
{
    const AjMount *mount = aj_layout_lookup(judge->run->plan->layout, real);

    return writes ? aj_mount_is_writable_host(mount) : mount->kind == AJ_MOUNT_HOST;
}

static void resolve(const char *path, AjResolved *place)
{
    g_autoptr(AjResolver) resolver = aj_resolver_new_bounded();

    aj_resolve(resolver, path, place);
}

static GStrv judge_place(const AjAccessJudge *judge, const char *path, const AjResolved *place,
                         AjFileUse use, AjRefusal *refusal)
{
    gboolean writes = use >= AJ_USE_WRITE;

    if (!is_worth_judging(place) || !refuses(judge, path, place, use))
        return NULL;

    /* An indirect path may fail although its target is granted. Suggest no rule for the target. */
    g_autofree char *name = choose_name(judge, path, place);
    if (!refuses(judge, name, place, use) ||
        (strcmp(name, place->real) == 0 && is_granted(judge, name, writes)))
        return NULL;

    /* Programs probe their private state at every start. One warning names the whole grant. */
    const AjGrant *private =
        aj_warnings_find_rule(judge->run->plan, place->real, AJ_VERDICT_PRIVATE);
    if (private != NULL && use == AJ_USE_STAT)
        return NULL;

    AjWarning warning =
        aj_warnings_judge(judge->run->plan, judge->run_outside, path, place, writes);
    GStrv texts = g_new0(char *, 3);
    texts[0] = private != NULL ? g_strdup(private->place.real) : g_steal_pointer(&name);
    texts[1] = warning.text;
    *refusal = (AjRefusal){
        .section = AJ_SECTION_FILESYSTEM,
        .subject = texts[0],
        .verdict = writes ? AJ_VERDICT_WRITE : AJ_VERDICT_READ,
        .warning = texts[1],
        .restriction = warning.restriction,
        .is_probe = use == AJ_USE_STAT,
        .is_directory = S_ISDIR(place->status.st_mode),
    };
    return texts;
}

/* Creating or removing an entry needs a grant of its directory, unless the entry has a warning. */
static GStrv judge_entry(const AjAccessJudge *judge, const char *path, const AjResolved *entry,
                         AjFileUse use, AjRefusal *refusal)
{
    g_autofree char *directory = g_path_get_dirname(path);
    g_auto(AjResolved) place = { 0 };

    resolve(directory, &place);

    GStrv texts = judge_place(judge, directory, &place, use, refusal);
    if (texts == NULL || refusal->warning != NULL)
        return texts;

    AjWarning warning = aj_warnings_judge(judge->run->plan, judge->run_outside, path, entry, TRUE);
    if (warning.text == NULL)
        return texts;
    g_free(texts[0]);
    refusal->subject = texts[0] = choose_name(judge, path, entry);
    refusal->warning = texts[1] = warning.text;
    refusal->restriction = warning.restriction;
    refusal->is_directory = S_ISDIR(entry->status.st_mode);
    return texts;
}

GStrv aj_access_judge(const AjAccessJudge *judge, const char *path, AjFileUse use,
                      AjRefusal *refusal)
{
    g_autofree char *directory = g_path_get_dirname(path);
    g_auto(AjResolved) place = { 0 };

    if (is_ignored(path))
        return NULL;
    resolve(path, &place);
    if (!is_worth_judging(&place))
        return NULL;

    /* mkdir -p tries to create each parent, and ignores the failure if that exists. */
    if ((use == AJ_USE_REMOVE && !place.exists) ||
        (use == AJ_USE_ADD && S_ISDIR(place.status.st_mode) && is_in_jail(judge, path)))
        return NULL;
    if ((use == AJ_USE_CREATE || use == AJ_USE_ADD || use == AJ_USE_ENSURE) &&
        is_private_to_jail(judge, place.real) && is_in_jail(judge, directory)) {
        if (place.exists)
            aj_refusals_note_created(judge->refusals, place.real);
        return NULL;
    }
    if (use == AJ_USE_ENSURE)
        use = place.exists ? AJ_USE_READ : AJ_USE_CREATE;

    gboolean needs_directory = use >= AJ_USE_ADD
                                   ? !S_ISDIR(place.status.st_mode) || use == AJ_USE_REMOVE
                                   : use == AJ_USE_CREATE && !place.exists;
    return needs_directory ? judge_entry(judge, path, &place, use, refusal)
                           : judge_place(judge, path, &place, use, refusal);
}
