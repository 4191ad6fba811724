#include "plan/namer.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/path.h"
#include "common/tree.h"
#include "plan/derived.h"
#include "protocol/parse_client.h"

enum {
    MAX_FILE_BYTES = 64 << 20,
    MAX_WARNINGS = 10,
};

void aj_named_files_init(AjNamedFiles *files, AjPlan *plan)
{
    g_autofree char *above = g_strdup(plan->policy->context->project);

    *files = (AjNamedFiles){
        .plan = plan,
        .map = plan->files,
        .checkout = g_strdup(above),
        .done = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    while (aj_path_pop(above) && aj_path_beneath(plan->files->home, above) == NULL)
        if (aj_tree_has(above, ".git") || aj_tree_has(above, ".hg"))
            files->checkout[strlen(above)] = '\0';
}

void aj_named_files_clear(AjNamedFiles *files)
{
    g_free(files->checkout);
    g_clear_pointer(&files->done, g_hash_table_unref);
    g_clear_pointer(&files->packages, g_hash_table_unref);
}

void aj_namer_warn(const AjNamer *namer, const char *format, ...)
{
    AjNamedFiles *files = namer->files;
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    /* A project's files are read last, so they cannot crowd out a warning about the user's. */
    if (!g_hash_table_add(files->done, g_strdup(text)) || ++files->warning_count > MAX_WARNINGS + 1)
        return;
    g_ptr_array_add(files->plan->warnings,
                    files->warning_count > MAX_WARNINGS
                        ? g_strdup("more of your agent's set-up is missing; cure the above first")
                        : g_strdup_printf("%s %s", namer->label, text));
}

void aj_namer_check_variable(const AjNamer *namer, const char *word)
{
    const AjPlan *plan = namer->files->plan;
    const char *start = word + strspn(word, "${");
    g_autofree char *name = g_strndup(start, strspn(start, G_CSET_A_2_Z G_CSET_DIGITS "_"));

    if (*word == '$' && g_environ_getenv(plan->policy->context->environment, name) != NULL &&
        g_environ_getenv(plan->environment, name) == NULL && strcmp(name, "HOME") != 0 &&
        strcmp(name, "PWD") != 0 && !g_str_has_suffix(name, "_PROJECT_DIR"))
        aj_namer_warn(namer, "uses $%s, which the jail does not get; add --env %s", name, name);
}

/* A cloned repository is as hostile as a jail. */
const char *aj_named_find_distrusted_link(const AjNamedFiles *files, const AjResolved *place)
{
    const AjLink *made = aj_file_map_untrusted_link(files->map, place);

    for (guint i = 0; made == NULL && i < place->links->len; i++) {
        const AjLink *link = place->links->pdata[i];

        if ((aj_path_beneath(link->path, files->checkout) != NULL &&
             aj_path_beneath(place->real, files->checkout) == NULL) ||
            (aj_tree_look(link->path).st_uid != getuid() && aj_tree_look(link->path).st_uid != 0))
            made = link;
    }
    return made != NULL ? made->path : NULL;
}

/* Whether a jail or another user could have written it. */
static gboolean is_planted(const AjNamedFiles *files, const AjResolved *place)
{
    return (place->status.st_uid != getuid() && place->status.st_uid != 0) ||
           !aj_derived_is_trusted(files->plan, place);
}

static gboolean is_distrusted(const AjNamedFiles *files, const AjResolved *place)
{
    return is_planted(files, place) || aj_path_beneath(place->real, files->checkout) != NULL ||
           aj_named_find_distrusted_link(files, place) != NULL;
}

AjNamer aj_namer_enter(const AjNamer *namer, const AjResolved *place)
{
    AjNamer inner = *namer;

    if (inner.distrusted == NULL && is_distrusted(namer->files, place))
        inner.distrusted = place->real;
    if (is_planted(namer->files, place) ||
        aj_path_beneath(place->real, namer->files->plan->policy->context->project) != NULL)
        inner.pages = NULL;
    return inner;
}

/* Most files have no import and none of the members, and so need no helper. */
static gboolean may_name_anything(const GString *text, const char *const *arguments)
{
    if (arguments[1] == NULL)
        return strcmp(arguments[0], "instructions") != 0 || strchr(text->str, '@') != NULL ||
               strstr(text->str, "command:") != NULL;
    for (const char *const *member = arguments + 3; *member != NULL; member++) {
        const char *key = strrchr(*member, '/') != NULL ? strrchr(*member, '/') + 1 : *member + 1;

        if (strchr("*.", *key) != NULL || strstr(text->str, key) != NULL)
            return TRUE;
    }
    return FALSE;
}

GStrv aj_named_parse(const AjNamer *namer, const AjResolved *place, AjParseKind kind,
                     const char *const *arguments)
{
    g_autoptr(GString) text = aj_tree_read(AT_FDCWD, place->real, MAX_FILE_BYTES);

    if (text == NULL)
        return NULL;
    if (kind == AJ_PARSE_SETUP && !may_name_anything(text, arguments))
        return g_new0(char *, 1);
    /* These answers grant files, so their helper must never have seen a hostile one. */
    if (is_distrusted(namer->files, place))
        return aj_parse_apart(kind, text, (GStrv)arguments, NULL);
    if (!namer->files->has_own_helper)
        aj_parse_stop();
    namer->files->has_own_helper = TRUE;
    return aj_parse(kind, text->str, text->len, arguments);
}
