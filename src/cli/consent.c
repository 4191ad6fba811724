#include "cli/consent.h"

#include <termios.h>
#include <unistd.h>

#include "cli/preview.h"
#include "cli/project.h"
#include "cli/table.h"
#include "common/error.h"
#include "common/path.h"
#include "common/text.h"
#include "policy/describe.h"
#include "policy/source.h"
#include "store/projects.h"
#include "store/trust.h"
#include "store/worktrees.h"

/* The digest covers the files' paths. Those in `project` count as if they were in `checkout`. */
static char *compute_digest(const GPtrArray *sources, const char *project, const char *checkout)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);

    for (guint i = 0; i < sources->len; i++) {
        const AjSource *source = sources->pdata[i];
        const char *rest = aj_path_beneath(source->path, project);
        g_autofree char *path =
            rest == NULL ? g_strdup(source->path) : g_build_filename(checkout, rest, NULL);
        g_autofree char *head =
            g_strdup_printf("%zu %s %zu\n", strlen(path), path, source->text->len);

        g_checksum_update(checksum, (const guchar *)head, -1);
        g_checksum_update(checksum, (const guchar *)source->text->str, (gssize)source->text->len);
    }
    return sources->len == 0 ? NULL : g_strdup(g_checksum_get_string(checksum));
}

/* Before a run this prints to standard error, since standard output belongs to the command. */
static void print_line(AjTrustMode mode, const char *mark, AjStyle style, const char *text)
{
    if (mode == AJ_TRUST_OFFER)
        aj_say("%s%s%s", mark, *mark == '\0' ? "" : " ", text);
    else
        aj_print_row({ mark, style }, { text, style });
}

/* Prints with `mark` the sentences that `other` lacks. With `with_rest`, prints the others too. */
static guint print_sentences(AjTrustMode mode, GStrv sentences, GStrv other, const char *mark,
                             gboolean with_rest)
{
    g_autoptr(GHashTable) others = g_hash_table_new(g_str_hash, g_str_equal);
    guint differing = 0;

    for (char **sentence = other; *sentence != NULL; sentence++)
        g_hash_table_add(others, *sentence);
    for (char **sentence = sentences; *sentence != NULL; sentence++) {
        gboolean differs = !g_hash_table_contains(others, *sentence);

        differing += differs;
        if (differs || with_rest)
            print_line(mode, differs ? mark : "         ",
                       differs ? AJ_STYLE_UNSURE : AJ_STYLE_PLAIN, *sentence);
    }
    return differing;
}

static void show(AjTrustMode mode, const char *file, const AjTrust *now, const AjTrust *before)
{
    gboolean changed = before->digest != NULL && g_strcmp0(now->digest, before->digest) != 0;
    GStrv earlier = changed ? before->sentences : now->sentences;
    g_autofree char *heading =
        g_strdup_printf(now->digest == NULL ? "%s, which you trusted, is gone. The jail:"
                        : changed ? "%s has changed since you trusted it. With it, the jail:"
                                  : "With %s, the jail:",
                        file);

    print_line(mode, "", AJ_STYLE_STRONG, heading);

    guint differing = print_sentences(mode, now->sentences, earlier, "  new:   ", TRUE);
    differing += print_sentences(mode, earlier, now->sentences, "  gone:  ", FALSE);
    if (*now->sentences == NULL && *earlier == NULL)
        print_line(mode, "         ", AJ_STYLE_PLAIN, "gets nothing more and nothing less");
    if (changed && differing == 0)
        print_line(mode, "", AJ_STYLE_PLAIN,
                   "Only comments, layout or the order of its lines differ.");
}

/*
 * A checkout can bring back an earlier version, and so can a jail. That must not give back what the
 * user has taken away since. Without the file, even the project may be another directory.
 */
static gboolean is_trusted(const AjTrust *now, const AjTrust *before)
{
    return aj_trust_lists(before->versions, now->digest) ||
           (now->digest != NULL && aj_trust_lists(before->earlier, now->digest) &&
            !aj_describe_may_grant_more(now->sentences, before->agreed));
}

/* A path such as ../data means the same only in checkouts that lie side by side. */
static gboolean means_the_same(GStrv sentences, const char *project, const char *checkout)
{
    g_autofree char *parent = g_path_get_dirname(project);
    g_autofree char *other_parent = g_path_get_dirname(checkout);

    for (; *sentences != NULL; sentences++)
        if (strstr(*sentences, "..") != NULL)
            return strcmp(parent, other_parent) == 0;
    return TRUE;
}

/*
 * Whether the user trusts these bytes in another checkout of the repository. Where a jail may have
 * brought them back, a version that the user has replaced anywhere must not give more than before.
 */
static gboolean is_trusted_elsewhere(const AjStore *store, const AjContext *context,
                                     const GPtrArray *sources, const AjTrust *now,
                                     const AjTrust *before)
{
    if (now->digest == NULL || aj_trust_lists(before->earlier, now->digest))
        return FALSE;

    g_autoptr(GPtrArray) checkouts = aj_worktrees_list(store, context->repository);
    gboolean widens =
        before->agreed != NULL && aj_describe_may_grant_more(now->sentences, before->agreed);
    gboolean trusted = FALSE;

    for (guint i = 0; i < checkouts->len; i++) {
        const char *checkout = checkouts->pdata[i];
        g_autofree char *digest = compute_digest(sources, context->project, checkout);
        g_auto(AjTrust) there = { 0 };

        if (!aj_trust_load(store, checkout, &there, NULL))
            continue;
        if (is_trusted(&(AjTrust){ digest, .sentences = now->sentences }, &there))
            trusted |= means_the_same(now->sentences, context->project, checkout);
        else if (widens && aj_trust_lists(there.earlier, digest))
            return FALSE;
    }
    return trusted;
}

static gboolean save(const AjStore *store, const AjContext *context, const AjTrust *now,
                     const AjTrust *before, gboolean supersedes, GError **error)
{
    return aj_projects_note(store, context->project, context->repository, error) &&
           aj_trust_save(store, context->project, now, before, supersedes, error);
}

static void tell_of_return(const char *file, const AjTrust *now, const AjTrust *before)
{
    aj_say(now->digest == NULL ? "%s is gone since the last run, which you have agreed to before"
                               : "%s has changed since the last run, to a version that you have "
                                 "trusted before",
           file);
    print_sentences(AJ_TRUST_OFFER, now->sentences, before->sentences, "  new:   ", FALSE);
    print_sentences(AJ_TRUST_OFFER, before->sentences, now->sentences, "  gone:  ", FALSE);
}

static gboolean is_at_terminal(void)
{
    return isatty(STDIN_FILENO) && isatty(STDERR_FILENO);
}

static gboolean ask_yes(guint count)
{
    /* With the count, a long file cannot push a grant off the screen unnoticed. */
    g_autofree char *question = g_strdup_printf("Trust this, with the %u point%s above? [y/N]",
                                                count, count == 1 ? "" : "s");
    char line[16];

    aj_ask_line(question, line, sizeof line);
    tcflush(STDIN_FILENO, TCIFLUSH);
    return g_ascii_strcasecmp(line, "y") == 0 || g_ascii_strcasecmp(line, "yes") == 0;
}

static gboolean refuse(AjTrustMode mode, const char *file, const AjTrust *now,
                       const AjTrust *before, GError **error)
{
    const char *state = now->digest == NULL      ? "was trusted, and is gone"
                        : before->digest == NULL ? "is not trusted"
                                                 : "has changed since it was trusted";

    if (mode == AJ_TRUST_REVIEW)
        return aj_fail(error, "%s %s; to agree to the above, run agentjail trust --yes", file,
                       state);
    return aj_fail(error,
                   "%s %s; look at it with agentjail trust, or run with --no-project-profile", file,
                   state);
}

/* Fills in `now` and `sources`, without parsing anything in this process. */
static gboolean read_project(const AjContext *context, const char *known_digest, AjTrust *now,
                             GPtrArray *sources, GError **error)
{
    now->sentences = g_new0(char *, 1);
    if (context->project_file == NULL)
        return TRUE;

    AjSource *first = aj_source_file(context->project_file, FALSE, error);
    if (first == NULL)
        return FALSE;
    g_ptr_array_add(sources, first);

    /* The usual case needs no child: the file is trusted, and includes no other file. */
    now->digest = compute_digest(sources, context->project, context->project);
    if (g_strcmp0(now->digest, known_digest) == 0)
        return TRUE;

    g_ptr_array_set_size(sources, 0);
    aj_trust_clear(now);
    now->sentences = aj_preview_project(context, sources, error);
    now->digest = compute_digest(sources, context->project, context->project);
    return now->sentences != NULL;
}

static gboolean obtain(const AjStore *store, const AjContext *context, AjTrustMode mode,
                       const GString *written, GPtrArray *sources, GError **error)
{
    const char *project = context->project;
    gboolean is_implicit = mode == AJ_TRUST_REQUIRE || mode == AJ_TRUST_OFFER;
    g_auto(AjTrust) before = { 0 };
    g_auto(AjTrust) now = { 0 };

    if (!aj_trust_load(store, project, &before, error) ||
        !read_project(context, is_implicit ? before.digest : NULL, &now, sources, error))
        return FALSE;
    if (written != NULL && !g_string_equal(((const AjSource *)sources->pdata[0])->text, written))
        return aj_fail(error, "%s changed as it was written; look at it with agentjail trust",
                       context->project_file);

    gboolean is_same = g_strcmp0(now.digest, before.digest) == 0;
    gboolean trusted_here = is_same || is_trusted(&now, &before);
    gboolean trusted = trusted_here || is_trusted_elsewhere(store, context, sources, &now, &before);
    if ((is_same && is_implicit) || (trusted && mode == AJ_TRUST_REQUIRE))
        return TRUE;

    g_autofree char *file = g_build_filename(project, AJ_PROJECT_FILE, NULL);
    if (trusted && is_implicit) {
        if (before.versions != NULL)
            tell_of_return(file, &now, &before);
        return save(store, context, &now, &before, !trusted_here, error);
    }
    if (is_same && now.digest == NULL)
        return aj_fail(error, "there is no %s; write one with agentjail init", file);
    if (mode == AJ_TRUST_REQUIRE || (mode == AJ_TRUST_OFFER && !is_at_terminal()))
        return refuse(mode, file, &now, &before, error);

    show(mode, file, &now, &before);
    if (!trusted && mode != AJ_TRUST_GRANT &&
        !(is_at_terminal() && ask_yes(g_strv_length(now.sentences))))
        return refuse(mode, file, &now, &before, error);

    /* A second yes to an earlier version keeps the others, so that branches can differ. */
    gboolean supersedes =
        trusted_here ? mode == AJ_TRUST_GRANT : !aj_trust_lists(before.earlier, now.digest);
    if ((!is_same || supersedes) && !save(store, context, &now, &before, supersedes, error))
        return FALSE;
    if (!is_implicit)
        print_line(mode, "", AJ_STYLE_GOOD, trusted ? "You have trusted this." : "Trusted.");
    return TRUE;
}

GPtrArray *aj_consent_obtain(const AjStore *store, const AjContext *context, AjTrustMode mode,
                             const GString *written, GError **error)
{
    g_autoptr(GPtrArray) sources = g_ptr_array_new_with_free_func((GDestroyNotify)aj_source_free);

    return obtain(store, context, mode, written, sources, error) ? g_steal_pointer(&sources) : NULL;
}
