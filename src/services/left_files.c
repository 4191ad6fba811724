#include "services/left_files.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/move.h"
#include "common/path.h"
#include "common/tree.h"
#include "plan/ancestors.h"
#include "store/homes.h"
#include "store/runs.h"

/* The first two are for all that one run keeps. */
#define MAX_BYTES (G_GINT64_CONSTANT(4) << 30)
enum {
    MAX_ENTRIES = 100000,
    MAX_DEPTH = 60,
    MAX_DATED_ENTRIES = 2000, /* of each directory in a kept home, since every exit reads them */
};

typedef struct {
    gint64 bytes;
    guint entries;
    gint64 newest; /* the latest ctime */
} Extent;

typedef struct {
    const AjRunContext *run;
    AjSummary *summary;
    const AjPlan *plan;
    const char *top;       /* the home or a temporary directory, as the jail names it */
    const char *name;      /* of that directory where it is stored */
    const char *kept_home; /* NULL if the directory ends with the jail */
    gint64 since;          /* older files have been named before */
    gboolean is_first;     /* no run has looked through this kept home yet */
    Extent kept;
} Search;

static gboolean is_within_limits(const Extent *extent)
{
    return extent->bytes <= MAX_BYTES && extent->entries <= MAX_ENTRIES;
}

/* Adds an entry and all beneath it to `extent`, and stops at a limit. */
static void measure(const Search *search, int directory, const char *name, int depth,
                    Extent *extent)
{
    aj_autofd int fd = aj_tree_open(directory, name, O_PATH | O_NOFOLLOW);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return;
    extent->entries += depth > MAX_DEPTH ? MAX_ENTRIES + 1 : 1;
    extent->bytes += S_ISREG(status.st_mode) ? MIN(status.st_size, MAX_BYTES + 1) : 0;
    extent->newest = MAX(extent->newest, aj_nanoseconds(&status.st_ctim));

    /* What is about to be copied must be readable. */
    if (search->kept_home == NULL && S_ISREG(status.st_mode) && !(status.st_mode & S_IRUSR) &&
        fchmodat(directory, name, (status.st_mode & ACCESSPERMS) | S_IRUSR, 0) < 0)
        return;
    if (!S_ISDIR(status.st_mode) ||
        (search->kept_home == NULL && !aj_tree_let_owner_in(fd, &status)))
        return;

    g_autoptr(GPtrArray) names = aj_tree_list(fd);
    for (guint i = 0; names != NULL && i < names->len && is_within_limits(extent); i++)
        measure(search, fd, names->pdata[i], depth + 1, extent);
}

static char *name_for_user(const Search *search, const char *path)
{
    const char *in_home = aj_path_beneath(path, search->plan->files->home);

    return in_home != NULL ? g_build_filename("~", in_home, NULL) : g_strdup(path);
}

static void tell(const Search *search, const char *path, const char *storage)
{
    g_autofree char *shown = name_for_user(search, path);

    aj_summary_add_notice(search->summary,
                          "%s was written only in the jail; it is kept at %s/%s/%s", shown, storage,
                          search->name, aj_path_beneath(path, search->top));
}

static void copy_to_run(Search *search, int directory, const char *name, const char *path)
{
    const AjRunContext *run = search->run;
    g_autofree char *storage = aj_run_left_path(run->store, run->id);
    g_autofree char *copy =
        g_build_filename(storage, search->name, aj_path_beneath(path, search->top), NULL);
    g_autofree char *parent_path = g_path_get_dirname(copy);
    g_autofree char *shown = name_for_user(search, path);
    Extent total = search->kept;

    measure(search, directory, name, 0, &total);
    if (!is_within_limits(&total)) {
        aj_summary_add_warning(
            search->summary,
            "%s was written only in the jail, and is lost: a run keeps at most "
            "4 GiB, 100,000 files and 60 levels; grant such a place with --write",
            shown);
        return;
    }
    search->kept = total;

    aj_autofd int parent = g_mkdir_with_parents(parent_path, S_IRWXU) < 0
                               ? -1
                               : open(parent_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (parent >= 0 && aj_copy_tree(directory, name, parent, aj_tree_fill_from_file))
        tell(search, path, storage);
    else
        aj_summary_add_warning(search->summary,
                               "%s was written only in the jail, and not all of it could be kept "
                               "at %s: %s",
                               shown, copy, g_strerror(errno));
}

/* With `is_covered`, the jail can no longer see the entry, so it is named whatever its age. */
static void name_if_new(Search *search, int directory, const char *name, const char *path,
                        mode_t mode, gboolean is_covered)
{
    Extent extent = { .entries = MAX_ENTRIES - MAX_DATED_ENTRIES };

    measure(search, directory, name, 0, &extent);
    search->kept.newest = MAX(search->kept.newest, extent.newest);
    /* An earlier run's mount point is empty, and has no rights for others. */
    if (extent.bytes == 0 && (mode & (S_IRWXG | S_IRWXO)) == 0)
        return;
    if (is_covered ? extent.bytes > 0 : extent.newest > search->since)
        tell(search, path, search->kept_home);
}

/* mv(1) makes a new file with the old one's mtime. Tools do not write their own files that way. */
static gboolean was_moved_in(const Search *search, int fd)
{
    struct statx status;

    if (statx(fd, "", AT_EMPTY_PATH, STATX_BTIME | STATX_MTIME, &status) < 0 ||
        !(status.stx_mask & STATX_BTIME))
        return FALSE;

    gint64 born =
        aj_nanoseconds(&(struct timespec){ status.stx_btime.tv_sec, status.stx_btime.tv_nsec });
    /* Without mounts it can rename instead, so the file is older than the jail's own directory. */
    if (born <= search->since)
        return search->kept_home == NULL;
    return born >
           aj_nanoseconds(&(struct timespec){ status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec });
}

/* mkstemp() and mkdtemp() give no rights to others, even where the umask would. */
static gboolean is_made_as_temporary(mode_t mode)
{
    mode_t mask = umask(0);

    umask(mask);
    return (mode & (S_IRWXG | S_IRWXO)) == 0 && (~mask & (S_IRWXG | S_IRWXO)) != 0;
}

/* `among_tools` is for an entry in a directory that tools fill, such as /tmp or ~/.config. */
static gboolean is_users_file(const Search *search, int fd, mode_t mode, const char *path,
                              gboolean among_tools)
{
    const AjPlan *plan = search->plan;
    g_autofree char *parent = g_path_get_dirname(path);
    g_autofree char *above_project = g_path_get_dirname(plan->policy->context->project);

    if (was_moved_in(search, fd))
        return TRUE;
    /* Such a directory gets the user's files only where it is also the project's "..". */
    if (among_tools && (strcmp(parent, above_project) != 0 || !(plan->features & AJ_HAS_MOUNTS) ||
                        is_made_as_temporary(mode)))
        return FALSE;
    return !aj_is_tool_directory(plan->files, plan->policy, path) &&
           faccessat(fd, "CACHEDIR.TAG", F_OK, AT_SYMLINK_NOFOLLOW) < 0;
}

typedef enum {
    UNPLANNED,
    ABOVE_PLANNED,
    PLANNED,
} Planned;

static Planned compare_paths(const char *path, const char *planned, Planned so_far)
{
    const char *rest = aj_path_beneath(planned, path);
    Planned found = rest == NULL ? UNPLANNED : *rest == '\0' ? PLANNED : ABOVE_PLANNED;

    return MAX(found, so_far);
}

/* Mount points, copies and `private` directories are in the jail's home by the policy's wish. */
static Planned find_in_plan(const AjPlan *plan, const char *path)
{
    Planned found = UNPLANNED;

    for (guint i = 0; i < plan->layout->mounts->len; i++)
        found = compare_paths(path, ((const AjMount *)plan->layout->mounts->pdata[i])->path, found);
    for (guint i = 0; i < plan->files->candidates->len; i++) {
        const AjGrant *grant = plan->files->candidates->pdata[i];

        if (grant->verdict == AJ_VERDICT_PRIVATE || aj_verdict_copies(grant->verdict))
            found =
                compare_paths(path, grant->named, compare_paths(path, grant->place.real, found));
    }
    return found;
}

static void search_directory(Search *search, int directory, const char *path, gboolean among_tools);

static void search_entry(Search *search, int directory, const char *name, const char *path,
                         gboolean among_tools)
{
    const AjPlan *plan = search->plan;
    aj_autofd int fd = aj_tree_open(directory, name, O_PATH | O_NOFOLLOW);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0 || !(S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)))
        return;

    Planned planned = find_in_plan(plan, path);
    /* A kept home may have files from before this directory was read-only. */
    gboolean is_covered = search->is_first && aj_layout_lookup(plan->layout, path)->grant == NULL;

    if (planned != UNPLANNED) {
        among_tools |= aj_is_tool_directory(plan->files, plan->policy, path);
        if (aj_path_beneath(plan->policy->context->project, path) != NULL ||
            (!among_tools && (planned == ABOVE_PLANNED || is_covered)))
            search_directory(search, fd, path, among_tools);
    } else if (is_users_file(search, fd, status.st_mode, path, among_tools)) {
        if (search->kept_home != NULL)
            name_if_new(search, directory, name, path, status.st_mode, is_covered);
        else
            copy_to_run(search, directory, name, path);
    }
}

static void search_directory(Search *search, int directory, const char *path, gboolean among_tools)
{
    struct stat status;
    g_autoptr(GPtrArray) names = fstat(directory, &status) == 0 && S_ISDIR(status.st_mode) &&
                                         aj_tree_let_owner_in(directory, &status)
                                     ? aj_tree_list(directory)
                                     : NULL;

    for (guint i = 0; names != NULL && i < names->len; i++) {
        g_autofree char *child = g_build_filename(path, names->pdata[i], NULL);

        search_entry(search, directory, names->pdata[i], child, among_tools);
    }
}

static void search_top(Search *search, int storage, const char *name, const char *top)
{
    aj_autofd int directory = aj_tree_open(storage, name, O_PATH | O_DIRECTORY);

    search->name = name;
    search->top = top;
    search_directory(search, directory, top, strcmp(name, "home") != 0);
}

static void search_kept_home(Search search, const char *path)
{
    aj_autofd int kept_home = aj_tree_open(AT_FDCWD, path, O_PATH | O_DIRECTORY);

    search.kept_home = path;
    search.is_first = !aj_home_read_searched(kept_home, &search.since);
    search.kept.newest = search.since;
    search_top(&search, kept_home, "home", search.plan->files->home);
    aj_home_note_searched(kept_home, search.kept.newest);
}

void aj_left_files_keep(const AjRunContext *run, AjSummary *summary, const AjStorage *storage,
                        int memory, gint64 started)
{
    Search search = { .run = run, .summary = summary, .plan = run->plan, .since = started - 1 };
    aj_autofd int disk = storage->scratch == NULL
                             ? -1
                             : aj_tree_open(AT_FDCWD, storage->scratch, O_PATH | O_DIRECTORY);
    int scratch = storage->scratch != NULL ? disk : memory;

    if (storage->kept_home != NULL)
        search_kept_home(search, storage->kept_home);
    else
        search_top(&search, scratch, "home", search.plan->files->home);
    search_top(&search, scratch, "tmp", "/tmp");
    search_top(&search, scratch, "var-tmp", "/var/tmp");
}
