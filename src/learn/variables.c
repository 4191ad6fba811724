#include "learn/variables.h"

#include <fcntl.h>

#include "common/text.h"
#include "common/tree.h"
#include "learn/project_files.h"
#include "policy/lookup.h"
#include "policy/secret_names.h"
#include "policy/secrets.h"

enum {
    MAX_FILE_BYTES = 1 << 19,
    MAX_TOTAL_BYTES = 1 << 27,
};

/* These describe the user's session, or are set by the run. Passing one would cure nothing. */
static const char of_the_session[] =
    "_|SHLVL|OLDPWD|PS[0-4]|MAIL|HOSTNAME|AGENTJAIL.*|(WAYLAND_)?DISPLAY|XAUTHORITY|TMUX.*|"
    "(XDG|DBUS|SSH|GPG)_.*|(?i:(https?|all|no)_proxy)";

/* A long run of letters and digits, or a password among other settings. */
static const char like_a_secret[] = "(?si).*((?=[a-z+]*\\d)(?=[\\d+]*[a-z])[a-z\\d+]{12}|"
                                    "(key|pass(word)?|pwd|secret|sig|token)=).*";

typedef struct {
    const AjPolicy *policy;
    AjRefusals *refusals;
    GHashTable *unnamed; /* the dropped variables that nothing has named so far */
} Search;

static GHashTable *find_dropped(const AjPlan *plan)
{
    GHashTable *dropped = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (char **entry = plan->policy->context->environment; *entry != NULL; entry++) {
        g_autofree char *name = g_strndup(*entry, strcspn(*entry, "="));

        if (strchr(*entry, '=') != NULL && g_environ_getenv(plan->environment, name) == NULL &&
            aj_secret_find(plan->policy, name) == NULL && !aj_text_matches(of_the_session, name))
            g_hash_table_add(dropped, g_steal_pointer(&name));
    }
    return dropped;
}

static char *make_warning(const AjPolicy *policy, const char *name)
{
    const char *value = g_environ_getenv(policy->context->environment, name);
    const AjRule *rule = aj_policy_variable_rule(policy, name);

    if (rule != NULL && rule->verdict == AJ_VERDICT_DROP) {
        g_autofree char *origin = aj_origin_format(&rule->origin);

        return g_strconcat("is dropped by ", origin, NULL);
    }
    /* Whoever wrote the project's files chose the name, so any doubt makes it a warning. */
    if (!aj_name_looks_secret(name) && !aj_text_has_url_password(value) &&
        aj_secret_prefix_length(value) == 0 && !aj_text_matches(like_a_secret, value))
        return NULL;
    return g_strdup_printf("seems to hold a secret; to send it to a web API, under [secrets]: %s = "
                           "HOST; to let the jail read it: --env %s",
                           name, name);
}

/* It writes into `text`. */
static void search_text(const Search *search, char *text, const char *place)
{
    for (char *word = text, *end = text + strlen(text); word < end; word += strlen(word) + 1) {
        char *after = word;

        while (g_ascii_isalnum(*after) || *after == '_')
            after++;
        *after = '\0';
        if (after == word || !g_hash_table_remove(search->unnamed, word))
            continue;

        g_autofree char *warning = make_warning(search->policy, word);
        g_autofree char *detail = g_strconcat("named in ", place, NULL);
        aj_refusals_add(search->refusals,
                        &(AjRefusal){ AJ_SECTION_ENVIRONMENT, word, AJ_VERDICT_PASS,
                                      .warning = warning, .detail = detail },
                        NULL);
    }
}

/* A name such as "debug" or "X" is found in any project. */
static gboolean is_common_word(gpointer name, gpointer value, gpointer data)
{
    (void)value;
    (void)data;
    return aj_text_matches("[a-z\\d]*|.", name);
}

static void search_project(const Search *search)
{
    const char *project = search->policy->context->project;
    g_autoptr(GPtrArray) files = aj_project_files_list(search->policy);
    gsize total = 0;

    for (guint i = 0; i < files->len && total < MAX_TOTAL_BYTES; i++) {
        g_autofree char *path = g_build_filename(project, files->pdata[i], NULL);
        g_autoptr(GString) text = aj_tree_read(AT_FDCWD, path, MAX_FILE_BYTES);

        total += text == NULL ? 0 : text->len;
        /* The file that `init` writes has a variable as an example. */
        if (text != NULL && strlen(text->str) == text->len &&
            !g_str_has_suffix(path, "/.agentjail.ini"))
            search_text(search, text->str, files->pdata[i]);
    }
}

void aj_variables_find_missed(const AjPlan *plan, AjRefusals *refusals)
{
    g_autoptr(GHashTable) unnamed = find_dropped(plan);
    g_autofree char *command = g_strjoinv(" ", plan->command);
    Search search = { plan->policy, refusals, unnamed };

    search_text(&search, command, "the command");
    g_hash_table_foreach_remove(unnamed, is_common_word, NULL);
    if (g_hash_table_size(unnamed) > 0)
        search_project(&search);
}
