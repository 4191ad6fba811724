#include <fcntl.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/invocation.h"
#include "cli/project.h"
#include "cli/toolchains.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/text.h"
#include "common/tree.h"
#include "learn/project_files.h"
#include "store/trust.h"

enum {
    LONGEST_PATH = 200,
};

typedef struct {
    GString *includes;
    GString *hosts;
    GString *variables;
    GHashTable *subjects; /* the hosts already listed */
} Draft;

static char *to_subject(const char *url)
{
    g_auto(AjDestination) destination = { 0 };

    return aj_destination_parse(url, TRUE, &destination, NULL) ? aj_destination_format(&destination)
                                                               : NULL;
}

static gboolean is_among(const char *subject, GStrv urls)
{
    for (char **url = urls; *url != NULL; url++) {
        g_autofree char *other = to_subject(*url);

        if (g_strcmp0(subject, other) == 0)
            return TRUE;
    }
    return FALSE;
}

/* Some registries put a token in the URL's path, as a long segment with digits or capitals. */
static gboolean may_hold_token(const char *url)
{
    return g_regex_match_simple("://[^/]*/(.*/)?(?=[^/]{12})[^/]*[0-9A-Z]", url, G_REGEX_RAW, 0);
}

/* A registry from the user's settings gets `allow private`, as it is often a company's own. */
static void add_registries(Draft *draft, const AjToolchain *toolchain, const AjContext *context)
{
    g_auto(GStrv) used = aj_toolchain_ask_registries(toolchain, context, TRUE);

    if (*used == NULL) {
        g_string_append_printf(draft->hosts, "# %s named no registry, so you will be asked.\n",
                               toolchain->manager);
        return;
    }

    g_auto(GStrv) defaults = aj_toolchain_ask_registries(toolchain, context, FALSE);
    g_string_append_printf(draft->hosts, "# What %s uses:\n", toolchain->manager);
    for (char **url = used; *url != NULL; url++) {
        g_autofree char *subject = to_subject(*url);

        if (subject == NULL || !g_hash_table_add(draft->subjects, g_strdup(subject)))
            continue;
        g_string_append_printf(draft->hosts, "%s = allow%s\n", subject,
                               is_among(subject, defaults) ? "" : " private");
    }

    /* The file that names the mirror stays hidden, since it may hold a token too. */
    if (g_strcmp0(used[0], defaults[0]) == 0 || toolchain->url_variable == NULL)
        return;
    if (may_hold_token(used[0]))
        g_string_append_printf(
            draft->variables,
            "# The mirror's URL may hold a token, so set this in your shell.\n%s = pass\n",
            toolchain->url_variable);
    else
        g_string_append_printf(draft->variables, "%s = set %s\n", toolchain->url_variable, used[0]);
}

static GString *write_draft(const AjPolicy *policy)
{
    g_autoptr(GPtrArray) files = aj_project_files_list(policy);
    g_autoptr(GString) reasons = g_string_new(NULL);
    g_autoptr(GString) includes = g_string_new("git");
    g_autoptr(GString) hosts = g_string_new(NULL);
    g_autoptr(GString) variables = g_string_new(NULL);
    g_autoptr(GHashTable) subjects = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Draft draft = { includes, hosts, variables, subjects };
    GString *text = g_string_new(NULL);

    for (const AjToolchain *toolchain = aj_toolchains; toolchain->profile != NULL; toolchain++) {
        const char *marker = aj_toolchain_find_marker(toolchain, files);

        if (marker == NULL)
            continue;

        /* A newline in a directory's name must not become a rule. */
        g_autofree char *shown = aj_text_escape_short(marker, LONGEST_PATH);
        g_string_append_printf(reasons, "# %s, for %s\n", toolchain->profile, shown);
        g_string_append_printf(includes, ", %s", toolchain->profile);
        if (toolchain->manager != NULL)
            add_registries(&draft, toolchain, policy->context);
    }

    g_string_printf(
        text,
        "# What a jail may do in this project, besides working in it: see agentjail-profile(5).\n"
        "# Commit this file. Everyone agrees to it once, and to each change, with: agentjail "
        "trust\n"
        "\n[profile]\n%sinclude = %s\n"
        "\n[filesystem]\n# ../shared-library = read\n# secrets/*.pem = hide\n"
        "\n[network]\n# For any other host, you are asked.\n# localhost:5432 = allow\n%s"
        "\n[environment]\n# DATABASE_URL = pass\n%s"
        "\n[commands]\n# terraform apply = ask\n",
        reasons->str, includes->str, hosts->str, variables->str);
    return text;
}

static gboolean create_file(const char *path, const GString *text, GError **error)
{
    aj_autofd int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);

    if (fd >= 0 && aj_fd_write_all(fd, text->str, text->len))
        return TRUE;
    aj_fail_errno(error, "cannot write %s", path);
    if (fd >= 0)
        unlink(path);
    return FALSE;
}

static gboolean initialize(AjInvocation *invocation, AjArguments *arguments, GError **error)
{
    g_auto(AjTrust) readable = { 0 };

    /* Everything that could fail is checked before the file is written. */
    arguments->no_project_profile = TRUE;
    if (!aj_invocation_init(invocation, arguments, error) ||
        !aj_invocation_load_policy(invocation, arguments, NULL, AJ_TRUST_REQUIRE, error) ||
        !aj_trust_load(&invocation->store, invocation->project, &readable, error))
        return FALSE;

    g_autofree char *path = g_build_filename(invocation->project, AJ_PROJECT_FILE, NULL);
    if (aj_tree_has(invocation->project, AJ_PROJECT_FILE))
        return aj_fail(error, "%s is there already; edit it, and then run agentjail trust", path);

    g_autoptr(GString) text = write_draft(invocation->policy);
    if (!create_file(path, text, error))
        return FALSE;

    AjContext context = invocation->context;
    context.project_file = path;

    g_autoptr(GPtrArray) trusted =
        aj_consent_obtain(&invocation->store, &context, AJ_TRUST_GRANT, text, error);
    return trusted != NULL;
}

int aj_cli_init(AjArguments *arguments, GError **error)
{
    g_auto(AjInvocation) invocation = { 0 };

    return initialize(&invocation, arguments, error) ? 0 : AJ_EXIT_FAILED;
}
