#include "plan/agent_setup.h"

#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "plan/glob.h"
#include "plan/programs.h"
#include "plan/script_files.h"
#include "policy/command_options.h"
#include "policy/expand.h"
#include "policy/network.h"
#include "policy/reader.h"

/* One settings file, while the helper's answer is gone through. */
typedef struct {
    AjNamer namer;
    const AjResolved *place;
    char *name;        /* as the user would write it */
    AjContext context; /* with the variables that the file sets */
    char *directory;   /* the current command's */
    char **member;     /* the strings of the current member */
} Reader;

static gboolean is_start(const AjPlan *plan)
{
    return plan->files->changed == NULL;
}

static char *shorten(const AjFileMap *map, const char *path)
{
    const char *in_home = aj_path_beneath(path, map->home);

    return g_strconcat(in_home != NULL ? "~/" : "", in_home != NULL ? in_home : path, NULL);
}

/* Returns NULL if a variable is not set, as when the agent itself sets it. */
static char *expand(const Reader *reader, const char *text)
{
    g_autoptr(GString) plain = g_string_new(text);
    char *expanded = NULL;

    g_string_replace(plain, "{env:", "${", 0);
    return aj_expand(plain->str, &reader->context, 0, &expanded, NULL) ? expanded : NULL;
}

static char *find_path(const Reader *reader, const char *word)
{
    g_autofree char *expanded = expand(reader, word);

    return expanded == NULL ? NULL : g_canonicalize_filename(expanded, reader->directory);
}

/* The jail gets a package's code. Another directory may be what a file server is to serve. */
static void change_directory(Reader *reader, const char *word)
{
    char *path = find_path(reader, word);

    if (path == NULL)
        return;
    aj_script_files_enter_package(&reader->namer, path, reader->member);
    g_free(reader->directory);
    reader->directory = path;
}

static void add_word(Reader *reader, char **at)
{
    const AjNamer *namer = &reader->namer;
    const char *word = *at + 1;
    g_autofree char *path = find_path(reader, word);

    if (path == NULL)
        return;
    if (aj_text_matches(".(cd|--directory|--project|--prefix|--cwd)", at[-1])) {
        change_directory(reader, word);
        return;
    }

    /* The environment's package may be installed as editable. */
    const char *environment = g_strrstr(path, "venv/bin/");
    if (environment != NULL) {
        g_autofree char *top = g_strndup(path, environment - path);

        aj_path_pop(top);
        aj_script_files_enter_package(namer, top, reader->member);
    }

    /* A command such as sed "s|$HOME|~|" does not use the directory. */
    if (**at != AJ_SETUP_WORD && (aj_path_beneath(reader->context.home, path) != NULL ||
                                  aj_path_beneath(reader->context.project, path) != NULL))
        return;
    if (**at == AJ_SETUP_WORD && aj_text_matches("(\\S*/)?(docker|podman)", word) &&
        g_environ_getenv(namer->files->plan->environment, "DOCKER_HOST") == NULL)
        aj_namer_warn(namer,
                      "runs %s, whose engine the jail cannot reach; run that server outside, and "
                      "name its URL instead",
                      word);
    if (aj_named_add(namer, path,
                     **at == AJ_SETUP_USED ? AJ_NAMED_IN_PASSING : AJ_NAMED_ARGUMENT)) {
        aj_namer_check_variable(namer, word);
    } else if (aj_text_matches("\\w[-\\w.+]*", word)) {
        g_autofree char *program = aj_program_find(namer->files->plan, word, NULL);

        if (program != NULL)
            aj_named_add(namer, program, AJ_NAMED_ARGUMENT);
    }
}

/* opencode writes a path as {file:PATH} or file://PATH, and allows wildcards. */
static void add_path(const Reader *reader, const char *text)
{
    const char *wrapped = strstr(text, "{file:");
    const char *start = wrapped != NULL                     ? wrapped + strlen("{file:")
                        : g_str_has_prefix(text, "file://") ? text + strlen("file://")
                                                            : text;
    g_autofree char *name = g_strndup(start, wrapped != NULL ? strcspn(start, "}") : strlen(start));
    g_autofree char *path = expand(reader, name);

    if (path == NULL || *path == '\0')
        return;
    if (*path != '/') {
        aj_named_add_relative(&reader->namer, reader->place, path, AJ_NAMED_RESOURCE);
        return;
    }

    g_autoptr(GPtrArray) matches =
        reader->namer.distrusted != NULL ? NULL : aj_glob_expand(path, AJ_GLOB_WIDENS, NULL);

    if (matches == NULL)
        aj_named_add(&reader->namer, path, AJ_NAMED_RESOURCE);
    for (guint i = 0; matches != NULL && i < matches->len; i++)
        aj_named_add(&reader->namer, matches->pdata[i], AJ_NAMED_RESOURCE);
}

/* A grant takes the place of a built-in question, or of no rule at all. */
static gboolean is_undecided(const AjPolicy *policy, const AjDestination *server)
{
    const AjRule *rule =
        aj_network_judge_destination(policy, server, server->port > 0 ? server->port : 443).rule;

    /* A rule such as `* = deny` names only the web's ports, but is meant for the others too. */
    if (rule == NULL && (rule = aj_network_judge_destination(policy, server, 443).rule) != NULL &&
        rule->verdict >= AJ_VERDICT_ALLOW)
        return TRUE;
    return rule == NULL || (rule->verdict == AJ_VERDICT_ASK && aj_rule_is_built_in(rule));
}

static void add_server(const Reader *reader, const char *text)
{
    const AjPlan *plan = reader->namer.files->plan;
    const AjPolicy *policy = plan->policy;
    const AjOrigin origin = { reader->namer.label, 0, AJ_LAYER_IMPLIED };
    g_autofree char *url = expand(reader, text);
    g_auto(AjDestination) server = { 0 };

    if (!is_start(plan) || reader->namer.distrusted != NULL || url == NULL ||
        aj_policy_number(policy, AJ_SETTING_NETWORK) != AJ_NETWORK_ALLOWLIST ||
        !aj_text_matches("(?i)(http|ws)s?://[^*/]+(/.*)?", url) ||
        !aj_destination_parse(url, TRUE, &server, NULL))
        return;

    g_autofree char *subject = aj_destination_format(&server);
    AjAddressClass guarded =
        aj_network_judge_destination(policy, &server, server.port > 0 ? server.port : 443).guarded;
    AjRule *rule = NULL;

    if (guarded == AJ_ADDRESS_PRIVATE)
        aj_namer_warn(&reader->namer, "names %s, which is on your own network; add --allow %s",
                      subject, subject);
    if (guarded != AJ_ADDRESS_PUBLIC || !is_undecided(policy, &server) ||
        !aj_read_rule(AJ_SECTION_NETWORK, subject,
                      server.kind == AJ_HOST_NAME ? "allow private" : "allow", &origin,
                      policy->context, &rule, NULL))
        return;
    g_ptr_array_add(policy->owned, rule);
    g_ptr_array_add(policy->loaded, rule);
    g_ptr_array_add(policy->rules[AJ_SECTION_NETWORK], rule);
}

/* A command cannot start in a directory of which the jail has nothing. */
static void end_member(const Reader *reader)
{
    const AjFileMap *map = reader->namer.files->map;
    g_auto(AjResolved) place = { 0 };

    if (reader->directory == NULL)
        return;
    aj_resolve(map->resolver, reader->directory, &place);
    if (!aj_file_map_restricts_beneath(map, place.real, AJ_VERDICT_WRITE))
        aj_named_add(&reader->namer, reader->directory, AJ_NAMED_ARGUMENT);
}

static void begin_member(Reader *reader, char **at)
{
    g_autofree char *label = g_strdup_printf("%.80s in %s", *at + 1, reader->name);

    end_member(reader);
    reader->namer.label = g_intern_string(label);
    g_free(reader->directory);
    reader->directory = g_strdup(reader->context.directory);
    g_strfreev(reader->member);

    g_autoptr(GStrvBuilder) strings = g_strv_builder_new();
    while (*++at != NULL && **at != AJ_SETUP_MEMBER && **at != '\0')
        g_strv_builder_add(strings, *at);
    reader->member = g_strv_builder_end(strings);
}

static void set_variable(Reader *reader, const char *text)
{
    g_auto(GStrv) parts = g_strsplit(text, "=", 2);

    if (g_strv_length(parts) == 2)
        reader->context.environment =
            g_environ_setenv(reader->context.environment, parts[0], parts[1], TRUE);
}

static GStrv make_question(const AjPlan *plan, const char *path)
{
    static const struct {
        AjSetting setting;
        AjSetupTag tag;
    } lists[] = { { AJ_SETTING_SETUP_COMMANDS, AJ_SETUP_WORD },
                  { AJ_SETTING_SETUP_PATHS, AJ_SETUP_PATH },
                  { AJ_SETTING_SETUP_SERVERS, AJ_SETUP_SERVER } };
    const char *project = plan->policy->context->project;
    const char *common = plan->repository.common_directory;
    /* Agents file a worktree's settings under its main checkout. */
    g_autofree char *checkout = plan->repository.is_vouched_for && g_str_has_suffix(common, "/.git")
                                    ? g_path_get_dirname(common)
                                    : g_strdup(plan->policy->context->directory);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

    g_strv_builder_add_many(builder, g_str_has_suffix(path, ".toml") ? "toml" : "json", project,
                            checkout, NULL);
    for (gsize i = 0; i < G_N_ELEMENTS(lists); i++) {
        g_auto(GStrv) members = aj_setting_split(aj_policy_setting(plan->policy, lists[i].setting));

        for (char **member = members; *member != NULL; member++) {
            g_autofree char *tagged = g_strdup_printf("%c%s", lists[i].tag, *member);

            g_strv_builder_add(builder, tagged);
        }
    }
    return g_strv_builder_end(builder);
}

static void read_settings(const AjNamer *namer, const char *path)
{
    const AjPlan *plan = namer->files->plan;
    g_auto(AjResolved) place = { 0 };

    aj_resolve(plan->files->resolver, path, &place);

    const AjGrant *grant = aj_file_map_lookup(plan->files, place.real);
    if (!S_ISREG(place.status.st_mode) || grant == NULL || grant->verdict <= AJ_VERDICT_PRIVATE)
        return;

    g_auto(GStrv) question = make_question(plan, path);
    g_auto(GStrv) answer =
        aj_named_parse(namer, &place, AJ_PARSE_SETUP, (const char *const *)question);
    Reader reader = { .namer = aj_namer_enter(namer, &place),
                      .place = &place,
                      .name = shorten(plan->files, path),
                      .context = *plan->policy->context };

    reader.context.environment = g_strdupv(reader.context.environment);
    for (char **at = answer; at != NULL && *at != NULL && **at != '\0'; at++) {
        if (**at == AJ_SETUP_VARIABLE)
            set_variable(&reader, *at + 1);
        else if (**at == AJ_SETUP_MEMBER)
            begin_member(&reader, at);
        else if (reader.member == NULL)
            break;
        else if (**at == AJ_SETUP_DIRECTORY)
            change_directory(&reader, *at + 1);
        else if (**at == AJ_SETUP_PATH)
            add_path(&reader, *at + 1);
        else if (**at == AJ_SETUP_SERVER)
            add_server(&reader, *at + 1);
        else
            add_word(&reader, at);
    }
    end_member(&reader);
    g_strfreev(reader.context.environment);
    g_strfreev(reader.member);
    g_free(reader.directory);
    g_free(reader.name);
}

static gboolean holds_home(const AjNamedFiles *files, const char *directory)
{
    return aj_path_beneath(files->map->home, directory) != NULL;
}

static void add_files(AjNamedFiles *files, const char *pattern, const char *directory)
{
    g_autofree char *glob = NULL;

    if (!aj_expand_path(pattern, directory, files->plan->policy->context, 0, &glob, NULL) ||
        glob == NULL)
        return;

    g_autoptr(GPtrArray) paths = aj_glob_expand(glob, AJ_GLOB_WIDENS, NULL);
    for (guint i = 0; paths != NULL && i < paths->len; i++) {
        const char *path = paths->pdata[i];

        if (!aj_tree_access(path, F_OK) || !g_hash_table_add(files->done, g_strdup(path)))
            continue;

        AjNamer namer = { .files = files, .label = "your agent's set-up" };
        gboolean is_settings = aj_text_matches("(?s).*\\.(jsonc?|toml)", path);

        namer.pages = holds_home(files, directory) ? NULL : directory;
        /* A skill is often a stranger's, so what its hooks need is only named. */
        if (g_str_has_suffix(path, "/SKILL.md"))
            namer.distrusted = path;
        /* The profile's rules decide about the agent's own settings. */
        if (!is_settings || strcmp(directory, "/") != 0)
            aj_named_add(&namer, path,
                         g_str_has_suffix(path, ".md") ? AJ_NAMED_INSTRUCTIONS : AJ_NAMED_RESOURCE);
        if (is_settings)
            read_settings(&namer, path);
    }
}

static gboolean is_relative(const char *pattern)
{
    return strchr("/~$", *pattern) == NULL;
}

/* The project is visible, so its files are read only to warn, which no search of it is worth. */
static void add_files_in(AjNamedFiles *files, char **patterns, const char *directory)
{
    gboolean in_project = aj_path_beneath(directory, files->plan->policy->context->project) != NULL;
    g_autofree char *checkout = g_strdup(files->checkout);

    /* Nothing tells an unpacked archive from a directory that the user has filled. */
    if (!holds_home(files, directory) && aj_path_beneath(checkout, directory) != NULL)
        files->checkout[strlen(directory)] = '\0';
    for (char **pattern = patterns; *pattern != NULL; pattern++)
        if (is_relative(*pattern) &&
            (in_project ? is_start(files->plan) && strchr(*pattern, '*') == NULL
                        : !g_str_has_prefix(*pattern, "./")))
            add_files(files, *pattern, directory);
    g_free(files->checkout);
    files->checkout = g_steal_pointer(&checkout);
}

static void add_files_of_options(AjNamedFiles *files)
{
    const AjPlan *plan = files->plan;

    if (plan->command == NULL)
        return;

    g_autoptr(GPtrArray) paths = aj_command_options_list_files(plan->policy, plan->command);
    const AjNamer namer = { .files = files, .label = "the command line" };

    for (guint i = 0; i < paths->len; i++)
        if (aj_named_add(&namer, paths->pdata[i], AJ_NAMED_ARGUMENT))
            read_settings(&namer, paths->pdata[i]);
}

void aj_agent_setup_offer(AjPlan *plan)
{
    g_auto(GStrv) patterns =
        aj_setting_split(aj_policy_setting(plan->policy, AJ_SETTING_SETUP_FILES));
    const char *directory = plan->policy->context->directory;
    g_auto(AjNamedFiles) files = { 0 };

    if (*patterns == NULL)
        return;

    aj_named_files_init(&files, plan);
    for (char **pattern = patterns; *pattern != NULL; pattern++)
        if (!is_relative(*pattern))
            add_files(&files, *pattern, "/");
    add_files_of_options(&files);
    for (const char *end = directory; *end != '\0';) {
        end = strchrnul(end + 1, '/');

        g_autofree char *above = g_strndup(directory, end - directory);
        add_files_in(&files, patterns, above);
    }
}
