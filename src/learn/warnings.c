#include "learn/warnings.h"

#include "common/path.h"
#include "common/text.h"

#define SECRET_NAMES                                                                               \
    ".*/(\\.env(\\.(?!example|sample|template).+)?|id_(rsa|dsa|ecdsa|ed25519)(_sk)?|"              \
    "\\.?credentials(\\.\\w+)?|\\.netrc|\\.npmrc|\\.pypirc|[^/]+\\.(key|p12|pfx|kdbx))"

/* These names count in any directory, since dotfiles are often linked into the home. */
static const char *const autorun_names[] = {
    ".bash_aliases",
    ".bash_login",
    ".bash_logout",
    ".bash_profile",
    ".bashrc",
    ".bashrc.d",
    ".cargo/bin",
    ".config/autostart",
    ".config/environment.d",
    ".config/fish",
    ".config/git",
    ".config/systemd",
    ".git",
    ".gitconfig",
    ".local/bin",
    ".local/share/applications",
    ".local/share/dbus-1",
    ".local/share/systemd",
    ".profile",
    ".xinitrc",
    ".xprofile",
    ".xsession",
    ".xsessionrc",
    ".zlogin",
    ".zlogout",
    ".zprofile",
    ".zshenv",
    ".zshrc",
};

static void add_real(GPtrArray *places, const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    char real[PATH_MAX];

    if (*path == '/' && realpath(path, real) != NULL)
        g_ptr_array_add(places, g_strdup(real));
}

GPtrArray *aj_warnings_find_run_outside(const AjPlan *plan)
{
    const char *search_path = g_environ_getenv(plan->policy->context->environment, "PATH");
    g_auto(GStrv) directories = g_strsplit(search_path != NULL ? search_path : "", ":", -1);
    GPtrArray *places = g_ptr_array_new_with_free_func(g_free);

    for (gsize i = 0; i < G_N_ELEMENTS(autorun_names); i++)
        add_real(places, plan->files->home, autorun_names[i]);
    add_real(places, plan->files->home, "bin"); /* Debian adds ~/bin to PATH if it exists. */
    for (char **directory = directories; *directory != NULL; directory++)
        add_real(places, *directory, NULL);
    return places;
}

const AjGrant *aj_warnings_find_rule(const AjPlan *plan, const char *real, AjVerdict verdict)
{
    const AjGrant *grant = aj_file_map_lookup(plan->files, real);

    if (grant == NULL || grant->verdict != verdict || grant->seals)
        return NULL;
    /* The jail's home and scratch are private too, but a grant under them is normal. */
    return verdict == AJ_VERDICT_PRIVATE && grant->rule->origin.layer == AJ_LAYER_IMPLIED ? NULL
                                                                                          : grant;
}

static gboolean has_autorun_name(const char *path)
{
    g_autofree char *with_slash = g_strconcat(path, "/", NULL);

    for (gsize i = 0; i < G_N_ELEMENTS(autorun_names); i++) {
        g_autofree char *name = g_strconcat("/", autorun_names[i], "/", NULL);

        if (strstr(with_slash, name) != NULL)
            return TRUE;
    }
    return FALSE;
}

static gboolean has_secret_name(const char *path)
{
    return aj_text_matches(SECRET_NAMES, path);
}

static gboolean any_spelling_has(gboolean (*has_name)(const char *), const char *path,
                                 const AjResolved *place)
{
    g_autofree char *plain = g_canonicalize_filename(path, NULL);

    for (guint i = 0; i < place->links->len; i++)
        if (has_name(((const AjLink *)place->links->pdata[i])->path))
            return TRUE;
    return has_name(plain) || has_name(place->real);
}

static char *cite(const char *words, const AjGrant *grant)
{
    g_autofree char *origin = aj_origin_format(&grant->rule->origin);

    return g_strconcat(words, origin, NULL);
}

static char *describe_rule_in_force(const AjPlan *plan, const char *real, gboolean writes)
{
    const AjGrant *hide = aj_warnings_find_rule(plan, real, AJ_VERDICT_HIDE);
    const AjGrant *private = aj_warnings_find_rule(plan, real, AJ_VERDICT_PRIVATE);
    const AjGrant *protect = aj_warnings_find_rule(plan, real, AJ_VERDICT_PROTECT);

    if (hide != NULL)
        return aj_rule_is_built_in(hide->rule) ? g_strdup("holds secrets, or leads out of the jail")
                                               : cite("is hidden by ", hide);
    if (private != NULL)
        return cite("is kept private by ", private);
    return protect != NULL && writes ? cite("is protected by ", protect) : NULL;
}

AjWarning aj_warnings_judge(const AjPlan *plan, const GPtrArray *run_outside, const char *path,
                            const AjResolved *place, gboolean writes)
{
    char *by_rule = describe_rule_in_force(plan, place->real, writes);

    if (by_rule != NULL)
        return (AjWarning){ by_rule, AJ_VERDICT_NONE };
    for (guint i = 0; i < place->links->len; i++)
        if (aj_warnings_find_rule(plan, ((const AjLink *)place->links->pdata[i])->path,
                                  AJ_VERDICT_HIDE) != NULL)
            return (AjWarning){ g_strdup("is reached through what is hidden"), AJ_VERDICT_HIDE };
    if (place->exists && !S_ISDIR(place->status.st_mode) &&
        any_spelling_has(has_secret_name, path, place))
        return (AjWarning){ g_strdup("looks like a secret"), AJ_VERDICT_HIDE };
    if (writes && (any_spelling_has(has_autorun_name, path, place) ||
                   aj_path_find_above(run_outside, place->real) >= 0))
        return (AjWarning){ g_strdup("decides what runs outside the jail"), AJ_VERDICT_PROTECT };
    return (AjWarning){ NULL, AJ_VERDICT_NONE };
}
