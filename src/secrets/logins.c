#include "secrets/logins.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "policy/logins.h"
#include "protocol/parse_client.h"

enum {
    /* An agent that holds an older placeholder gets a 401, and then asks for a refresh. */
    MAX_ALIASES = 16,
};

static void login_free(gpointer data)
{
    AjLogin *login = data;

    g_strfreev(login->fields);
    g_free(login->own_hosts);
    g_array_unref(login->hosts);
    g_array_unref(login->endpoints);
    g_free(login);
}

static void file_free(gpointer data)
{
    AjLoginFile *file = data;

    aj_fd_clear(&file->directory);
    g_ptr_array_unref(file->descriptions);
    g_ptr_array_unref(file->logins);
    g_free(file->shown);
    g_free(file);
}

char *aj_login_secret_name(GStrv login)
{
    g_autofree char *entry = g_ascii_strup(login[AJ_LOGIN_ENTRY], -1);
    GString *name = g_string_new(login[AJ_LOGIN_SECRET]);

    g_string_replace(name, "*", g_strcanon(entry, G_CSET_A_2_Z G_CSET_DIGITS, '_'), 1);
    return g_string_free(name, name->len == 0);
}

/* Spells a URL from a login file as an item of a list of hosts. Returns "" for a malformed one. */
static char *spell_url(const char *url, gboolean has_path)
{
    if (!aj_text_matches("https?://([\\w.-]+|\\[[0-9a-f:]+\\])(:\\d+)?([/?].*)?", url))
        return g_strdup("");

    const char *host = strstr(url, "://") + strlen("://");
    const char *path = host + strcspn(host, "/?");

    if (has_path && !aj_text_matches("/[\\w.~%/:@-]+", path))
        return g_strdup("");
    return has_path ? g_strdup(url) : g_strndup(url, path - url);
}

/* A project cannot say where a login's key goes. */
static char *list_named_hosts(const AjPolicy *policy, const char *name)
{
    const AjRule *rule = name != NULL ? aj_secret_find(policy, name) : NULL;

    if (rule != NULL && rule->origin.layer != AJ_LAYER_PROJECT)
        return g_strdup(rule->value);
    if (name == NULL ||
        aj_policy_setting(policy, AJ_SETTING_SECRET_HOSTS)->origin.layer == AJ_LAYER_PROJECT)
        return g_strdup("");
    return aj_secret_known_hosts(policy, name, name);
}

static char *list_hosts(const AjLogins *logins, GStrv login, const char *own_hosts)
{
    g_autofree char *name = aj_login_secret_name(login);
    g_autofree char *server = spell_url(login[AJ_LOGIN_SERVER], FALSE);
    g_autofree char *named = list_named_hosts(logins->policy, name);
    const char *parts[] = { own_hosts, server, named };
    GString *hosts = g_string_new(NULL);

    for (gsize i = 0; i < G_N_ELEMENTS(parts); i++)
        if (*parts[i] != '\0')
            g_string_append_printf(hosts, "%s%s", hosts->len > 0 ? ", " : "", parts[i]);
    return g_string_free(hosts, FALSE);
}

static char *list_endpoints(GStrv login)
{
    if (*login[AJ_LOGIN_ENDPOINT] != '\0' || *login[AJ_LOGIN_REFRESH] == '\0')
        return g_strdup(login[AJ_LOGIN_ENDPOINT]);
    if (*login[AJ_LOGIN_TOKEN_URL] != '\0')
        return spell_url(login[AJ_LOGIN_TOKEN_URL], TRUE);
    return spell_url(login[*login[AJ_LOGIN_ISSUER] != '\0' ? AJ_LOGIN_ISSUER : AJ_LOGIN_SERVER],
                     FALSE);
}

/* Takes `fields`. */
static AjLogin *login_new(const AjLogins *logins, AjLoginFile *file, GStrv fields)
{
    char *own_hosts = g_strdup(fields[AJ_LOGIN_HOSTS]);
    g_autofree char *hosts = list_hosts(logins, fields, own_hosts);
    g_autofree char *endpoints = list_endpoints(fields);

    aj_login_set(fields, AJ_LOGIN_HOSTS, hosts);
    return g_memdup2(&(AjLogin){ fields, file, own_hosts, aj_secret_hosts_parse(hosts),
                                 aj_secret_hosts_parse(endpoints) },
                     sizeof(AjLogin));
}

/* A running agent goes on using the placeholder that it read, whoever has refreshed since. */
static void put_access_token(AjLogins *logins, const AjLogin *login)
{
    GStrv fields = login->fields;
    const char *placeholder = fields[AJ_LOGIN_PLACEHOLDERS + AJ_LOGIN_ACCESS];
    GPtrArray *aliases = g_hash_table_lookup(logins->aliases, fields[AJ_LOGIN_STEM]);
    g_autofree char *name = aj_login_secret_name(fields);

    if (*fields[AJ_LOGIN_ACCESS] == '\0' || !g_str_has_suffix(placeholder, AJ_LOGIN_MARK))
        return;
    if (aliases == NULL) {
        aliases = g_ptr_array_new_with_free_func(g_free);
        g_hash_table_insert(logins->aliases, g_strdup(fields[AJ_LOGIN_STEM]), aliases);
    }
    if (!g_ptr_array_find_with_equal_func(aliases, placeholder, g_str_equal, NULL))
        g_ptr_array_add(aliases, g_strdup(placeholder));
    if (aliases->len > MAX_ALIASES)
        g_ptr_array_remove_index(aliases, 0);

    for (guint i = 0; i < aliases->len; i++)
        aj_secret_table_put(logins->table, &(AjSecret){ name != NULL ? name : fields[AJ_LOGIN_NAME],
                                                        login->file->path, aliases->pdata[i],
                                                        fields[AJ_LOGIN_ACCESS],
                                                        .hosts = fields[AJ_LOGIN_HOSTS] });
}

void aj_logins_rebind(AjLogins *logins, const AjPolicy *policy)
{
    logins->policy = policy;
    for (guint i = 0; i < logins->all->len; i++) {
        AjLogin *login = logins->all->pdata[i];
        g_autofree char *hosts = list_hosts(logins, login->fields, login->own_hosts);

        if (strcmp(hosts, login->fields[AJ_LOGIN_HOSTS]) == 0)
            continue;
        aj_login_set(login->fields, AJ_LOGIN_HOSTS, hosts);
        g_array_unref(login->hosts);
        login->hosts = aj_secret_hosts_parse(hosts);
        put_access_token(logins, login);
    }
}

static void list_all(AjLogins *logins)
{
    g_ptr_array_set_size(logins->all, 0);
    g_ptr_array_extend(logins->all, logins->vacant, NULL, NULL);
    for (guint i = 0; i < logins->files->len; i++)
        g_ptr_array_extend(logins->all, ((AjLoginFile *)logins->files->pdata[i])->logins, NULL,
                           NULL);
}

GStrv aj_login_file_arguments(const AjLoginFile *file, const char *const *first)
{
    g_autoptr(GStrvBuilder) arguments = g_strv_builder_new();

    g_strv_builder_addv(arguments, (const char **)first);
    for (guint i = 0; i < file->descriptions->len; i++) {
        g_autofree char *packed = aj_login_pack(file->descriptions->pdata[i]);

        g_strv_builder_add(arguments, packed);
    }
    return g_strv_builder_end(arguments);
}

/* `answer` is that of AJ_PARSE_LOGIN_READ, or NULL if the file is gone. */
static void take_logins(AjLogins *logins, AjLoginFile *file, GStrv answer)
{
    g_ptr_array_set_size(file->logins, 0);
    g_free(file->shown);
    file->shown = answer != NULL ? g_strdup(*answer) : NULL;
    file->is_shown = FALSE;
    aj_secret_table_forget(logins->table, file->path);

    for (guint i = 1; file->shown != NULL && answer[i] != NULL; i++) {
        GStrv fields = aj_login_unpack(answer[i]);

        if (fields == NULL)
            continue;
        g_ptr_array_add(file->logins, login_new(logins, file, fields));
        put_access_token(logins, file->logins->pdata[file->logins->len - 1]);
    }
    list_all(logins);
}

static gboolean is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_size == b->st_size &&
           aj_nanoseconds(&a->st_ctim) == aj_nanoseconds(&b->st_ctim);
}

/* Fails only if agentjail-parse does. */
static gboolean read_if_changed(AjLogins *logins, AjLoginFile *file, GError **error)
{
    struct stat status = { 0 };

    fstatat(file->directory, file->path, &status, AT_SYMLINK_NOFOLLOW);
    if (file->directory == -1 || is_same_file(&status, &file->status))
        return TRUE;

    g_autoptr(GString) text = aj_tree_read(file->directory, file->path, AJ_LOGIN_MAX_FILE);
    gboolean is_gone = text == NULL && errno == ENOENT;
    g_auto(GStrv) arguments = aj_login_file_arguments(file, (const char *[]){ file->path, NULL });
    GError *failure = NULL;
    g_auto(GStrv) answer =
        text != NULL ? aj_parse_apart(AJ_PARSE_LOGIN_READ, text, arguments, &failure) : NULL;

    file->is_unreadable = answer == NULL && !is_gone;
    if (failure != NULL) {
        g_propagate_error(error, failure);
        return FALSE;
    }
    if (text != NULL || is_gone)
        file->status = status;
    if (!file->is_unreadable)
        take_logins(logins, file, answer);
    return TRUE;
}

void aj_logins_catch_up(AjLogins *logins)
{
    for (guint i = 0; i < logins->files->len; i++)
        read_if_changed(logins, logins->files->pdata[i], NULL);
}

const AjLogin *aj_logins_find(const AjLogins *logins, const char *stem)
{
    for (guint i = logins->vacant->len; i < logins->all->len; i++)
        if (strcmp(((const AjLogin *)logins->all->pdata[i])->fields[AJ_LOGIN_STEM], stem) == 0)
            return logins->all->pdata[i];
    return NULL;
}

gboolean aj_logins_gave_out(const AjLogins *logins, const char *placeholder)
{
    g_autofree char *stem = aj_login_stem_of(placeholder);
    GPtrArray *aliases = stem != NULL ? g_hash_table_lookup(logins->aliases, stem) : NULL;

    return aliases != NULL &&
           g_ptr_array_find_with_equal_func(aliases, placeholder, g_str_equal, NULL);
}

/* This works where a new file cannot replace the old one, as on a full disk or at a mount point. */
static gboolean overwrite(int directory, const char *name, const GString *text)
{
    aj_autofd int fd = aj_tree_open(directory, name, O_WRONLY | O_NONBLOCK);

    return fd >= 0 && (errno = posix_fallocate(fd, 0, (off_t)text->len)) == 0 &&
           aj_fd_write_all(fd, text->str, text->len) && ftruncate(fd, (off_t)text->len) == 0 &&
           fsync(fd) == 0;
}

static gboolean write_update(const AjLoginFile *file, GStrv update, gboolean replaces,
                             GError **error)
{
    g_autoptr(GString) text = aj_tree_read(file->directory, file->path, AJ_LOGIN_MAX_FILE);

    if (text == NULL && (errno != ENOENT || file->seed != NULL))
        return aj_fail_errno(error, "cannot read %s", file->path);
    if (text == NULL)
        text = g_string_new("{}");

    g_autofree char *packed = aj_login_pack(update);
    g_auto(GStrv) arguments =
        aj_login_file_arguments(file, (const char *[]){ replaces ? "replace" : "", packed, NULL });
    g_auto(GStrv) answer = aj_parse_apart(AJ_PARSE_LOGIN_STORE, text, arguments, NULL);

    if (answer == NULL || *answer == NULL)
        return aj_fail(error, "the new tokens cannot be put into %s", file->path);

    g_autofree char *parent_path = g_path_get_dirname(file->path);
    aj_autofd int parent = aj_tree_open(file->directory, parent_path, O_PATH | O_DIRECTORY);
    g_autofree char *name = g_path_get_basename(file->path);

    g_string_assign(text, *answer);
    return (parent >= 0 && ((!file->is_masked && aj_tree_write(parent, name, text)) ||
                            overwrite(parent, name, text))) ||
           aj_fail_errno(error, "cannot write %s", file->path);
}

const AjLogin *aj_logins_store(AjLogins *logins, AjLoginFile *file, GStrv update, gboolean replaces,
                               GError **error)
{
    gboolean was_shown = file->is_shown;

    if (!write_update(file, update, replaces, error))
        return NULL;
    file->status = (struct stat){ .st_size = -1 };
    if (!read_if_changed(logins, file, error))
        return NULL;
    /* The agent is about to write its copy itself. */
    file->is_shown = was_shown;

    for (guint i = 0; i < file->logins->len; i++) {
        const AjLogin *login = file->logins->pdata[i];

        if (strcmp(login->fields[AJ_LOGIN_NAME], update[AJ_LOGIN_NAME]) == 0 &&
            strcmp(login->fields[AJ_LOGIN_ENTRY], update[AJ_LOGIN_ENTRY]) == 0)
            return login;
    }
    return NULL;
}

/* Takes `descriptions`. */
static AjLoginFile *add_file(AjLogins *logins, const AjSeed *seed, GPtrArray *descriptions)
{
    AjLoginFile *file = g_new(AjLoginFile, 1);

    *file = (AjLoginFile){
        .seed = seed,
        .directory = seed != NULL ? AT_FDCWD : -1,
        .path = seed != NULL ? seed->grant->place.real : "logins/tokens.json",
        .descriptions = descriptions,
        .logins = g_ptr_array_new_with_free_func(login_free),
    };
    g_ptr_array_add(logins->files, file);
    return file;
}

/* A kept login is in NAME/KEY, and each of its members is named as its key in [logins] is. */
static GStrv describe_kept(GStrv description)
{
    GStrv kept = g_strdupv(description);
    g_autofree char *entry = g_strconcat(description[AJ_LOGIN_NAME], "/*", NULL);

    for (int field = 0; field < AJ_LOGIN_MEMBERS; field++)
        aj_login_set(kept, field, aj_logins_key_name(field));
    aj_login_set(kept, AJ_LOGIN_EXPIRY_SECONDS, NULL);
    aj_login_set(kept, AJ_LOGIN_ENTRY, entry);
    aj_login_set(kept, AJ_LOGIN_LOCKS, NULL);
    return kept;
}

static void add_descriptions(AjLogins *logins, const AjLoginFile *file, GPtrArray *kept)
{
    for (guint i = 0; i < file->descriptions->len; i++) {
        GStrv description = file->descriptions->pdata[i];

        g_ptr_array_add(kept, describe_kept(description));
        if (*description[AJ_LOGIN_ENDPOINT] == '\0')
            continue;

        GStrv vacant = g_strdupv(description);

        for (int field = 0; field < AJ_LOGIN_MEMBERS; field++)
            aj_login_set(vacant, field, NULL);
        g_ptr_array_add(logins->vacant, login_new(logins, NULL, vacant));
    }
}

AjLogins *aj_logins_new(const AjPlan *plan, AjSecretTable *table, GError **error)
{
    const GPtrArray *seeds = plan->layout->seeds;
    g_autoptr(GPtrArray) kept = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    g_autoptr(AjLogins) logins = g_new(AjLogins, 1);

    *logins = (AjLogins){
        .policy = plan->policy,
        .table = table,
        .files = g_ptr_array_new_with_free_func(file_free),
        .vacant = g_ptr_array_new_with_free_func(login_free),
        .all = g_ptr_array_new(),
        .aliases = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                         (GDestroyNotify)g_ptr_array_unref),
    };
    for (guint i = 0; i < seeds->len; i++) {
        const AjSeed *seed = seeds->pdata[i];

        if (!seed->grant->is_login)
            continue;

        AjLoginFile *file =
            add_file(logins, seed, aj_logins_describe(plan->policy, seed->grant->rule->subject));

        file->is_masked = aj_layout_covers_host(plan->layout, seed->grant);
        add_descriptions(logins, file, kept);
        if (!read_if_changed(logins, file, error))
            return NULL;
    }
    add_file(logins, NULL, g_steal_pointer(&kept));
    list_all(logins);
    return g_steal_pointer(&logins);
}

void aj_logins_free(AjLogins *logins)
{
    g_ptr_array_unref(logins->all);
    g_ptr_array_unref(logins->vacant);
    g_ptr_array_unref(logins->files);
    g_hash_table_unref(logins->aliases);
    g_free(logins);
}

AjLoginFile *aj_logins_kept(const AjLogins *logins)
{
    return logins->files->pdata[logins->files->len - 1];
}

void aj_logins_open_kept(AjLogins *logins, int directory)
{
    aj_autofd int made = logins->files->len > 1 ? aj_tree_make(directory, "logins", S_IFDIR) : -1;

    aj_logins_kept(logins)->directory = made >= 0 ? fcntl(directory, F_DUPFD_CLOEXEC, 0) : -1;
    aj_logins_catch_up(logins);
}

char *aj_login_file_cure(const AjLogins *logins, const AjLoginFile *file)
{
    const char *in_home = aj_path_beneath(file->seed->grant->named, logins->policy->context->home);

    return g_strdup_printf("to give the jail the real file, under [filesystem]: %s%s = sync",
                           in_home != NULL ? "~/" : "",
                           in_home != NULL ? in_home : file->seed->grant->named);
}
