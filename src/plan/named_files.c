#include "plan/named_files.h"

#include "common/path.h"
#include "common/text.h"
#include "plan/derived.h"
#include "plan/file_kinds.h"
#include "plan/git_secrets.h"
#include "plan/programs.h"
#include "plan/script_files.h"
#include "policy/expand.h"

enum {
    MAX_FILES = 1000,
};

/* A script on PATH is hidden for a secret in it. One that the settings name is redacted instead. */
static gboolean is_withheld_by(const AjGrant *grant)
{
    return aj_grant_withholds(grant) &&
           (grant->rule->origin.layer != AJ_LAYER_IMPLIED || grant->rule->overrides ||
            !aj_program_is_one(grant->place.real));
}

/* A link in ~/.ssh leads to a secret, wherever that lies. */
static const AjGrant *find_withholder(const AjFileMap *map, const AjResolved *place)
{
    const AjGrant *grant = aj_file_map_lookup(map, place->real);

    if (aj_grant_shows_host(grant))
        return NULL;
    for (guint i = 0; !is_withheld_by(grant) && i < place->links->len; i++)
        grant = aj_file_map_lookup(map, ((const AjLink *)place->links->pdata[i])->path);
    return is_withheld_by(grant) ? grant : NULL;
}

static gboolean is_visible(const AjGrant *grant)
{
    return aj_grant_shows_host(grant) ||
           (grant != NULL && (aj_verdict_copies(grant->verdict) || grant->text != NULL));
}

/* A copy lies under the name in its rule, and not where a dotfile manager's link leads. */
static char *find_in_jail(const AjFileMap *map, const char *real)
{
    const AjGrant *grant = aj_file_map_lookup(map, real);

    return grant != NULL && aj_verdict_copies(grant->verdict)
               ? g_build_filename(grant->named, aj_path_beneath(real, grant->place.real), NULL)
               : g_strdup(real);
}

/* Gives the jail a link at `path` to a file that it can see. */
static void add_link(const AjNamer *namer, const char *path, const char *real)
{
    AjFileMap *map = namer->files->map;
    AjGrant *grant = aj_file_map_imply(map, real, AJ_VERDICT_READ, FALSE, namer->label);
    AjLink *link = g_new0(AjLink, 1);

    link->path = g_canonicalize_filename(path, NULL);
    link->target = find_in_jail(map, real);
    g_ptr_array_add(grant->place.links, link);
}

/* Returns why the jail does not get a path, or NULL if it does. */
static char *find_objection(const AjNamer *namer, const char *path, const AjResolved *place,
                            const AjFileKind *kind, AjNaming naming)
{
    const char *link = aj_named_find_distrusted_link(namer->files, place);
    gboolean is_page = namer->pages != NULL && kind != NULL && kind->use == AJ_USE_PROSE &&
                       aj_path_beneath(place->real, namer->pages) != NULL;

    if (link != NULL || (namer->distrusted != NULL && !is_page))
        return g_strdup_printf("a jail or a stranger could have written %s",
                               link != NULL ? link : namer->distrusted);
    if (kind == NULL)
        return g_strdup("it is a directory of yours");
    if (aj_is_named_as_secret(path, kind) || aj_is_named_as_secret(place->real, kind))
        return g_strdup("it is named like a secret");
    if (naming == AJ_NAMED_IN_PASSING ? kind->use > AJ_USE_CODE
                                      : naming >= AJ_NAMED_ARGUMENT && kind->use >= AJ_USE_RECORD)
        return g_strdup("it may hold your own data");
    if (++namer->files->file_count > MAX_FILES)
        return g_strdup_printf("your set-up names more than %d files", MAX_FILES);
    return NULL;
}

static void warn_of_missing(const AjNamer *namer, const AjResolved *place, const char *why)
{
    const char *path =
        namer->package != NULL && aj_path_beneath(place->real, namer->package) != NULL
            ? namer->package
            : place->real;
    g_autofree char *quoted = aj_text_matches("[-\\w./@+]*", path) ? NULL : g_shell_quote(path);

    if (aj_path_beneath(namer->files->map->home, path) != NULL)
        aj_namer_warn(namer,
                      "names %s, which holds all of your files; grant the directories that it "
                      "needs with --read, and name those instead",
                      place->real);
    else
        aj_namer_warn(namer,
                      "names %s, which the jail does not get: %s; show it with --read %s, or do "
                      "without it with --hide",
                      path, why, quoted != NULL ? quoted : path);
}

/* The jail has a log of its own there, and nothing is missing. */
static gboolean is_own_log(const AjFileMap *map, const AjResolved *place, const AjFileKind *kind)
{
    g_autofree char *directory = g_path_get_dirname(place->real);
    const char *in_home = aj_path_beneath(directory, map->home);

    if (kind == NULL || kind->use != AJ_USE_RECORD)
        return FALSE;
    for (guint i = 0; i < map->candidates->len; i++) {
        const AjGrant *grant = map->candidates->pdata[i];

        if (aj_path_beneath(grant->place.real, directory) != NULL &&
            (grant->verdict == AJ_VERDICT_PRIVATE ||
             (in_home != NULL && *in_home == '.' && is_visible(grant))))
            return TRUE;
    }
    return FALSE;
}

/* Returns -1 if the file cannot be read in that format. */
static int count_secrets(const AjNamer *namer, const AjResolved *place, const char *format)
{
    g_auto(GStrv) answer = aj_named_parse(namer, place, AJ_PARSE_REDACT,
                                          (const char *[]){ format, place->real, NULL });
    guint length = answer == NULL ? 0 : g_strv_length(answer);

    return length < 2 ? -1 : (int)(length - 2) / AJ_REDACT_STRING_COUNT;
}

static gboolean show(const AjNamer *namer, const char *path, const AjResolved *place,
                     const AjFileKind *kind, AjNaming naming)
{
    AjFileMap *map = namer->files->map;
    const char *format = kind->format;
    int count = format == NULL ? 0 : count_secrets(namer, place, format);

    /* An unknown program may keep a random secret under any name. */
    if (kind->use == AJ_USE_DATA && g_strcmp0(format, "text") != 0) {
        int in_text = count_secrets(namer, place, "text");

        format = in_text > count ? "text" : format;
        count = MAX(count, in_text);
    }

    /* A shell needs no quotes around a key, so the redactor can miss one. */
    gboolean has_bare_secret =
        kind->use == AJ_USE_CODE &&
        aj_program_has_bare_secret(place, count == 0 && g_strcmp0(format, "script") == 0);

    if (count < 0 || has_bare_secret ||
        (count > 0 && !aj_git_secrets_are_redacted(namer->files->plan))) {
        warn_of_missing(namer, place,
                        count < 0 ? "it cannot be searched for secrets" : "it holds a secret");
        return FALSE;
    }

    AjGrant *grant = aj_file_map_imply(map, path, count > 0 ? AJ_VERDICT_REDACT : AJ_VERDICT_READ,
                                       FALSE, namer->label);

    grant->format = count > 0 ? format : NULL;
    grant->is_derived = TRUE;
    /* A hook may mention .env only to forbid it. */
    grant->lends_nothing = naming != AJ_NAMED_ARGUMENT;
    aj_file_map_impose(map, grant);
    /* A setting's secret can be bound to a host by its name. The summary says how. */
    if (count > 0 && !aj_text_matches("dotenv|json|toml", format))
        aj_namer_warn(namer,
                      "names %s, which has placeholders for its secrets and so may not work; move "
                      "them to a variable under [secrets], or show them with --read",
                      place->real);
    return TRUE;
}

/* The commands of the hooks in a page's front matter are followed too. */
static void follow_imports(AjNamer *namer, const AjResolved *place)
{
    g_auto(GStrv) answer =
        aj_named_parse(namer, place, AJ_PARSE_SETUP, (const char *[]){ "instructions", NULL });
    g_autofree char *label = g_strconcat("a line in ", place->real, NULL);

    namer->label = g_intern_string(label);
    for (char **each = answer; each != NULL && *each != NULL && **each != '\0'; each++) {
        const char *name = *each + 1;
        g_autofree char *path = NULL;

        if (**each != AJ_SETUP_PATH)
            aj_expand(name, namer->files->plan->policy->context, 0, &path, NULL);
        else if (g_str_has_prefix(name, "~/"))
            path = g_build_filename(namer->files->map->home, name + 2, NULL);
        else if (*name == '/')
            path = g_strdup(name);
        else
            aj_named_add_relative(namer, place, name, AJ_NAMED_INSTRUCTIONS);
        if (path != NULL && *path == '/')
            aj_named_add(namer, path,
                         **each == AJ_SETUP_PATH ? AJ_NAMED_INSTRUCTIONS : AJ_NAMED_IN_PASSING);
    }
}

void aj_named_add_installation(const AjNamer *namer, const char *program)
{
    g_auto(AjResolved) place = { 0 };

    aj_resolve(namer->files->map->resolver, program, &place);
    if (aj_namer_enter(namer, &place).distrusted == NULL)
        aj_program_offer(namer->files->plan, program, namer->label);
}

void aj_named_add_log_directory(const AjNamer *namer, const char *path)
{
    const AjPlan *plan = namer->files->plan;
    g_auto(AjResolved) place = { 0 };

    aj_resolve(plan->files->resolver, path, &place);

    const AjGrant *around = aj_file_map_lookup(plan->files, place.real);
    if (namer->distrusted != NULL || !(plan->features & AJ_HAS_MOUNTS) ||
        !S_ISDIR(place.status.st_mode) || around == NULL || around->verdict != AJ_VERDICT_PRIVATE ||
        !aj_rule_is_built_in(around->rule) || around->scratch != NULL ||
        strcmp(around->place.real, place.real) == 0 || aj_derived_is_shared(plan, place.real) ||
        aj_named_find_distrusted_link(namer->files, &place) != NULL)
        return;

    AjGrant *grant = aj_file_map_imply(plan->files, path, AJ_VERDICT_PRIVATE, FALSE, namer->label);

    grant->is_derived = TRUE;
    aj_file_map_impose(plan->files, grant);
}

/* Returns whether the jail sees the path now. */
static gboolean try_to_show(const AjNamer *namer, const char *path, const AjResolved *place,
                            const AjFileKind *kind, AjNaming naming)
{
    AjFileMap *map = namer->files->map;
    const AjGrant *around = aj_file_map_lookup(map, place->real);
    const AjGrant *withholder = find_withholder(map, place);

    if (withholder != NULL) {
        g_autofree char *rule = aj_rule_describe(withholder->rule);
        g_autofree char *why = g_strconcat("it is hidden by ", rule, NULL);

        /* Missing code may be a hook that no longer blocks. Other files are hidden on purpose. */
        if (namer->distrusted == NULL &&
            ((kind != NULL && kind->use <= AJ_USE_CODE) ||
             (naming <= AJ_NAMED_ARGUMENT && aj_rule_is_built_in(withholder->rule))))
            warn_of_missing(namer, place, why);
        return FALSE;
    }

    if (is_visible(around)) {
        g_autofree char *in_jail = find_in_jail(map, place->real);

        if (namer->distrusted != NULL || aj_file_map_untrusted_link(map, place) != NULL)
            return TRUE;
        /* A script may have mentioned the file before the settings named it. */
        if (naming == AJ_NAMED_ARGUMENT && around->is_derived && kind != NULL &&
            kind->use == AJ_USE_VARIABLES)
            ((AjGrant *)around)->lends_nothing = FALSE;
        /* The jail needs the links on the way, too. */
        if (strcmp(in_jail, path) != 0) {
            aj_file_map_offer(map, path, namer->label);
            if (strcmp(in_jail, place->real) != 0)
                add_link(namer, place->real, place->real);
        }
        return TRUE;
    }

    g_autofree char *objection = find_objection(namer, path, place, kind, naming);

    if (objection == NULL)
        return show(namer, path, place, kind, naming);
    /* The jail's own /tmp will do. A warning must not tell a jail about the rest of the machine. */
    if ((around == NULL || around->scratch == NULL ||
         (kind != NULL && naming != AJ_NAMED_IN_PASSING)) &&
        (namer->distrusted == NULL || aj_path_beneath(place->real, map->home) != NULL) &&
        !is_own_log(map, place, kind))
        warn_of_missing(namer, place, objection);
    return FALSE;
}

gboolean aj_named_add(const AjNamer *namer, const char *path, AjNaming naming)
{
    AjNamedFiles *files = namer->files;
    g_auto(AjResolved) place = { 0 };

    if (naming >= AJ_NAMED_BESIDE && aj_is_named_as_log(path)) {
        g_autofree char *directory = g_path_get_dirname(path);

        aj_named_add_log_directory(namer, directory);
    }
    aj_resolve(files->map->resolver, path, &place);

    mode_t mode = place.status.st_mode;
    if (!place.exists || (!S_ISREG(mode) && !S_ISDIR(mode)) ||
        aj_text_matches("(?s)/(proc|sys|dev)(/.*)?", place.real))
        return FALSE;

    /* A file that imports itself is reached by ever longer paths, but by the same first link. */
    const AjLink *link = place.links->len > 0 ? place.links->pdata[0] : NULL;
    if (!g_hash_table_add(files->done,
                          g_strdup_printf("%d %d %s %s", naming, namer->distrusted != NULL,
                                          place.real, link != NULL ? link->path : "")))
        return TRUE;

    if (S_ISDIR(mode)) {
        gboolean may_search = naming == AJ_NAMED_RESOURCE && namer->distrusted == NULL &&
                              aj_named_find_distrusted_link(files, &place) == NULL &&
                              !is_visible(aj_file_map_lookup(files->map, place.real));

        if (naming >= AJ_NAMED_BESIDE)
            aj_script_files_add_directory(namer, path, &place);
        else if (may_search ? !aj_script_files_add_packages(namer, path)
                            : naming == AJ_NAMED_RESOURCE || naming == AJ_NAMED_ARGUMENT)
            try_to_show(namer, path, &place, NULL, naming);
        return TRUE;
    }

    const AjFileKind *kind = aj_file_kind_find(&place);
    if (kind->use <= AJ_USE_CODE && strstr(place.real, "/node_modules/") != NULL)
        aj_named_add_installation(namer, path);
    if (!try_to_show(namer, path, &place, kind, naming))
        return TRUE;

    AjNamer inner = aj_namer_enter(namer, &place);
    if (naming == AJ_NAMED_INSTRUCTIONS) {
        follow_imports(&inner, &place);
    } else if (kind->use <= AJ_USE_CODE) {
        if (kind->use == AJ_USE_CODE)
            aj_script_files_follow(&inner, path, &place);
        /* A module runs in the interpreter of the script that loads it. */
        if (kind->use != AJ_USE_CODE || naming < AJ_NAMED_BESIDE || (mode & S_IXUSR))
            aj_named_add_installation(namer, path);
    }
    return TRUE;
}

gboolean aj_named_add_relative(const AjNamer *namer, const AjResolved *from, const char *name,
                               AjNaming naming)
{
    AjFileMap *map = namer->files->map;
    g_autofree char *directory = g_path_get_dirname(from->real);
    g_autofree char *path = g_canonicalize_filename(name, directory);
    g_autofree char *copy = find_in_jail(map, from->real);
    g_auto(AjResolved) place = { 0 };

    if (!aj_named_add(namer, path, naming))
        return FALSE;

    /* Inside, the name starts from the copy. */
    aj_path_pop(copy);
    aj_resolve(map->resolver, path, &place);

    g_autofree char *expected = g_canonicalize_filename(name, copy);
    g_autofree char *in_jail = find_in_jail(map, place.real);
    g_auto(AjResolved) there = { 0 };

    aj_resolve(map->resolver, expected, &there);
    if (namer->distrusted == NULL && S_ISREG(place.status.st_mode) && strcmp(expected, path) != 0 &&
        strcmp(expected, in_jail) != 0 && (!there.exists || strcmp(there.real, place.real) == 0) &&
        is_visible(aj_file_map_lookup(map, place.real)))
        add_link(namer, expected, place.real);
    return TRUE;
}
