/* An agent's login file, which is JSON: its logins, the version for the jail, and new tokens. */
#include <jansson.h>

#include "common/text.h"
#include "helpers/parse/parsers.h"
#include "helpers/parse/redact/scan.h"
#include "policy/secret_names.h"
#include "protocol/login.h"

#define BOM "\xef\xbb\xbf"

enum {
    MAX_LOGINS = 256,
};

typedef struct {
    const char *source;
    GPtrArray *descriptions;
    GPtrArray *logins;
    GPtrArray *owners; /* the description of each login */
} Reader;

static json_t *load(const char *text, gsize length)
{
    gsize skipped = g_str_has_prefix(text, BOM) ? strlen(BOM) : 0;

    return json_loadb(text + skipped, length - skipped, 0, NULL);
}

/* Keeps the layout of `original`, which either is indented or is one line. */
static char *dump(const json_t *root, const char *original)
{
    g_autofree char *trimmed = g_strstrip(g_strdup(original));
    char *text = json_dumps(root, strchr(trimmed, '\n') != NULL ? JSON_INDENT(2) : JSON_COMPACT);
    char *ended =
        g_strconcat(text != NULL ? text : "", g_str_has_suffix(original, "\n") ? "\n" : "", NULL);

    free(text);
    return ended;
}

static json_t *get_child(json_t *node, const char *name)
{
    return json_is_array(node) && g_ascii_isdigit(*name)
               ? json_array_get(node, g_ascii_strtoull(name, NULL, 10))
               : json_object_get(node, name);
}

/* A path has a slash between names, and is empty for `node` itself. */
static json_t *find(json_t *node, const char *path, gboolean creates)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);

    for (char **name = names; node != NULL && *name != NULL; name++) {
        g_autofree char *unescaped = g_uri_unescape_string(*name, NULL);
        const char *key = unescaped != NULL ? unescaped : *name;

        if (creates && get_child(node, key) == NULL)
            json_object_set_new(node, key, json_object());
        node = get_child(node, key);
    }
    return node;
}

static const char *get_last_name(const char *path)
{
    return strrchr(path, '/') != NULL ? strrchr(path, '/') + 1 : path;
}

static json_t *find_parent(json_t *node, const char *path, gboolean creates)
{
    g_autofree char *parent = g_strndup(path, MAX(get_last_name(path) - path, 1) - 1);

    return find(node, parent, creates);
}

/* Takes `value`. */
static gboolean put(json_t *node, const char *path, json_t *value)
{
    g_autofree char *name = g_uri_unescape_string(get_last_name(path), NULL);

    return json_object_set_new(find_parent(node, path, TRUE), name, value) == 0;
}

/* The paths of the entries that a description's `entry` names. It may end in a "*". */
static GStrv list_entries(json_t *root, const char *pattern)
{
    g_autoptr(GStrvBuilder) paths = g_strv_builder_new();
    json_t *parent =
        strcmp(get_last_name(pattern), "*") == 0 ? find_parent(root, pattern, FALSE) : NULL;
    int stem = (int)strlen(pattern) - 1;

    if (parent == NULL && find(root, pattern, FALSE) != NULL)
        g_strv_builder_add(paths, pattern);
    for (gsize i = 0; i < json_array_size(parent); i++) {
        g_autofree char *path = g_strdup_printf("%.*s%zu", stem, pattern, i);

        g_strv_builder_add(paths, path);
    }
    for (void *at = json_object_iter(parent); at != NULL; at = json_object_iter_next(parent, at)) {
        g_autofree char *name = g_uri_escape_string(json_object_iter_key(at), NULL, FALSE);
        g_autofree char *path = g_strdup_printf("%.*s%s", stem, pattern, name);

        if (*name != '\0')
            g_strv_builder_add(paths, path);
    }
    return g_strv_builder_end(paths);
}

static GPtrArray *unpack_all(char **packed)
{
    GPtrArray *logins = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);

    for (GStrv login; *packed != NULL && (login = aj_login_unpack(*packed)) != NULL; packed++)
        g_ptr_array_add(logins, login);
    return logins;
}

static char *format_number(double number)
{
    return number > 0 && number < 1e18 ? g_strdup_printf("%" G_GINT64_FORMAT, (gint64)number)
                                       : NULL;
}

static char *format_value(const json_t *value)
{
    g_autoptr(GString) words = g_string_new(json_string_value(value));

    for (gsize i = 0; i < json_array_size(value); i++)
        if (json_is_string(json_array_get(value, i)))
            g_string_append_printf(words, "%s%s", words->len > 0 ? " " : "",
                                   json_string_value(json_array_get(value, i)));
    return json_is_number(value) ? format_number(json_number_value(value)) : g_strdup(words->str);
}

/* Returns the claims, or NULL if the token is no JWT. */
static json_t *read_jwt(const char *token)
{
    if (!aj_text_matches("eyJ[\\w-]*\\.eyJ[\\w-]*\\.[\\w-]*", token))
        return NULL;

    const char *start = strchr(token, '.') + 1;
    g_autofree char *payload = g_strdup_printf("%.*s===", (int)strcspn(start, "."), start);
    gsize length;

    g_base64_decode_inplace(g_strdelimit(g_strdelimit(payload, "-", '+'), "_", '/'), &length);
    return json_loadb(payload, strnlen(payload, length), 0, NULL);
}

static char *hash(const char *const *parts, gsize length)
{
    g_autofree char *joined = g_strjoinv("\n", (char **)parts);
    char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, joined, -1);

    digest[length] = '\0';
    return digest;
}

/*
 * Agents read a JWT's claims, and check a key's prefix. The generation changes with the tokens, so
 * that a request for a refresh shows whether somebody else has made one since.
 */
static char *make_placeholder(GStrv login, AjLoginField field)
{
    const char *value = login[field];
    json_auto_t *claims = read_jwt(value);
    gboolean rotates = *login[AJ_LOGIN_REFRESH] != '\0' && field != AJ_LOGIN_CLIENT_SECRET;
    g_autofree char *number = g_strdup_printf("%d", field);
    g_autofree char *generation =
        hash((const char *[]){ number, rotates ? login[AJ_LOGIN_ACCESS] : NULL,
                               login[AJ_LOGIN_REFRESH], NULL },
             AJ_LOGIN_GENERATION_LENGTH);
    gsize kept =
        claims != NULL ? (gsize)(strrchr(value, '.') + 1 - value) : aj_secret_prefix_length(value);

    return g_strdup_printf("%.*s%s%s" AJ_LOGIN_MARK, (int)kept, value, login[AJ_LOGIN_STEM],
                           generation);
}

static void find_expiry(GStrv login)
{
    json_auto_t *claims = read_jwt(login[AJ_LOGIN_ACCESS]);
    double seconds = *login[AJ_LOGIN_EXPIRY_SECONDS] != '\0'
                         ? g_ascii_strtod(login[AJ_LOGIN_EXPIRY_SECONDS], NULL)
                         : json_number_value(json_object_get(claims, "exp"));
    g_autofree char *expiry = format_number(seconds * 1000);

    if (*login[AJ_LOGIN_EXPIRY] == '\0')
        aj_login_set(login, AJ_LOGIN_EXPIRY, expiry);
}

/* Returns NULL if the entry holds no token. */
static GStrv read_login(const char *source, GStrv description, const char *path, json_t *entry)
{
    g_auto(GStrv) login = g_strdupv(description);

    for (int field = 0; field < AJ_LOGIN_MEMBERS; field++) {
        const json_t *member =
            *description[field] != '\0' ? find(entry, description[field], FALSE) : NULL;
        g_autofree char *value = format_value(member);

        aj_login_set(login, field,
                     field >= AJ_LOGIN_SECRETS || json_is_string(member) ? value : "");
    }
    if (*login[AJ_LOGIN_ACCESS] == '\0' && *login[AJ_LOGIN_REFRESH] == '\0')
        return NULL;

    g_autofree char *stem =
        hash((const char *[]){ source, login[AJ_LOGIN_NAME], path, login[AJ_LOGIN_SERVER], NULL },
             AJ_LOGIN_STEM_LENGTH);

    aj_login_set(login, AJ_LOGIN_ENTRY, path);
    aj_login_set(login, AJ_LOGIN_STEM, stem);
    find_expiry(login);
    for (int field = 0; field < AJ_LOGIN_SECRETS; field++) {
        g_autofree char *made = *login[field] != '\0' ? make_placeholder(login, field) : NULL;

        aj_login_set(login, AJ_LOGIN_PLACEHOLDERS + field, made);
    }
    return g_steal_pointer(&login);
}

static gboolean has_wildcard(GStrv description)
{
    return g_str_has_suffix(description[AJ_LOGIN_ENTRY], "*");
}

static gboolean is_taken(const Reader *reader, const char *path)
{
    for (guint i = 0; i < reader->logins->len; i++)
        if (strcmp(((GStrv)reader->logins->pdata[i])[AJ_LOGIN_ENTRY], path) == 0)
            return TRUE;
    return FALSE;
}

/* A wildcard stands only for the entries in which no login has been found yet. */
static void read_entries(const Reader *reader, json_t *root, GStrv description)
{
    g_auto(GStrv) paths = list_entries(root, description[AJ_LOGIN_ENTRY]);

    for (char **path = paths; *path != NULL && reader->logins->len < MAX_LOGINS; path++) {
        GStrv login =
            has_wildcard(description) && is_taken(reader, *path)
                ? NULL
                : read_login(reader->source, description, *path, find(root, *path, FALSE));

        if (login != NULL) {
            g_ptr_array_add(reader->logins, login);
            g_ptr_array_add(reader->owners, description);
        }
    }
}

static gboolean is_listed(GStrv description, const char *name)
{
    for (int field = AJ_LOGIN_SECRETS; field < AJ_LOGIN_MEMBERS; field++)
        if (*name != '\0' && strcmp(get_last_name(description[field]), name) == 0)
            return TRUE;
    return aj_login_lists(description, AJ_LOGIN_SHOWS, name);
}

/* An agent compares a server's URL with the one in its settings, so the same rules judge both. */
static gboolean has_secret_in_url(const char *value)
{
    g_autoptr(GArray) finds = aj_finds_new();

    if (strstr(value, "://") != NULL)
        aj_scan(finds, value, AJ_SCAN_SETTING);
    return finds->len > 0 || aj_text_has_url_password(value);
}

/* A string enters the jail only if its name is listed, or if it is a short word or a time. */
static gboolean is_harmless(const Reader *reader, const char *name, const char *value)
{
    gboolean passes = *value == '\0' ||
                      aj_text_matches("\\d{4}-\\d\\d-\\d\\dT[\\d:.+Z-]*", value) ||
                      (aj_text_matches("[A-Za-z_]{1,15}", value) && !aj_name_looks_secret(name));

    for (guint i = 0; i < reader->descriptions->len; i++)
        passes |= is_listed(reader->descriptions->pdata[i], name);
    for (guint i = 0; passes && i < reader->logins->len; i++)
        passes = !aj_login_leaks(reader->logins->pdata[i], value);
    return passes && !has_secret_in_url(value);
}

static void blank(const Reader *reader, const char *name, json_t *node)
{
    if (json_is_string(node) && !is_harmless(reader, name, json_string_value(node)))
        json_string_set(node, AJ_LOGIN_MARK);
    for (gsize i = 0; i < json_array_size(node); i++)
        blank(reader, name, json_array_get(node, i));
    for (void *at = json_object_iter(node); at != NULL; at = json_object_iter_next(node, at))
        blank(reader, json_object_iter_key(at), json_object_iter_value(at));
}

GStrv aj_parse_login_read(const GString *input, char **arguments)
{
    json_auto_t *root = load(input->str, input->len);
    if (root == NULL || *arguments == NULL)
        return NULL;

    g_autoptr(GPtrArray) descriptions = unpack_all(arguments + 1);
    g_autoptr(GPtrArray) logins = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    g_autoptr(GPtrArray) owners = g_ptr_array_new();
    Reader reader = { arguments[0], descriptions, logins, owners };

    for (guint i = 0; i < descriptions->len; i++)
        if (!has_wildcard(descriptions->pdata[i]))
            read_entries(&reader, root, descriptions->pdata[i]);
    for (guint i = 0; i < descriptions->len; i++)
        if (has_wildcard(descriptions->pdata[i]))
            read_entries(&reader, root, descriptions->pdata[i]);

    GStrv answer = g_new0(char *, logins->len + 2);

    blank(&reader, "", root);
    for (guint i = 0; i < logins->len; i++) {
        GStrv login = logins->pdata[i];
        GStrv description = owners->pdata[i];

        for (int field = 0; field < AJ_LOGIN_SECRETS; field++)
            if (*login[field] != '\0')
                json_string_set(
                    find(find(root, login[AJ_LOGIN_ENTRY], FALSE), description[field], FALSE),
                    login[AJ_LOGIN_PLACEHOLDERS + field]);
        answer[i + 1] = aj_login_pack(login);
    }
    answer[0] = dump(root, input->str);
    return answer;
}

/* Returns NULL if the update says nothing of the member. */
static json_t *make_member(GStrv update, AjLoginField field)
{
    const char *text = update[field == AJ_LOGIN_EXPIRY_SECONDS ? AJ_LOGIN_EXPIRY : field];
    gint64 number = g_ascii_strtoll(text, NULL, 10);

    if (*text == '\0')
        return NULL;
    if (field == AJ_LOGIN_EXPIRY || field == AJ_LOGIN_REFRESH_EXPIRY)
        return json_integer(number);
    return field == AJ_LOGIN_EXPIRY_SECONDS ? json_integer(number / 1000) : json_string(text);
}

GStrv aj_parse_login_store(const GString *input, char **arguments)
{
    json_auto_t *root = load(input->str, input->len);
    g_autoptr(GPtrArray) given = *arguments != NULL ? unpack_all(arguments + 1) : NULL;
    GStrv update = given != NULL && given->len > 0 ? given->pdata[0] : NULL;
    GStrv description = NULL;

    for (guint i = 1; update != NULL && i < given->len; i++)
        if (strcmp(((GStrv)given->pdata[i])[AJ_LOGIN_NAME], update[AJ_LOGIN_NAME]) == 0)
            description = given->pdata[i];
    if (root == NULL || description == NULL)
        return NULL;

    json_t *entry = find(root, update[AJ_LOGIN_ENTRY], TRUE);

    if (strcmp(arguments[0], "replace") == 0)
        json_object_clear(entry);
    for (int field = 0; field < AJ_LOGIN_MEMBERS; field++) {
        json_t *member = *description[field] != '\0' ? make_member(update, field) : NULL;

        if (member != NULL && !put(entry, description[field], member))
            return NULL;
    }

    g_autofree char *text = dump(root, input->str);
    return AJ_ANSWER(text);
}

static gboolean mentions(const json_t *node, char **words)
{
    char *text = json_dumps(node, JSON_COMPACT | JSON_ENCODE_ANY);
    gboolean found = FALSE;

    for (; text != NULL && *words != NULL; words++)
        found |= **words != '\0' && strstr(text, *words) != NULL;
    free(text);
    return found;
}

typedef struct {
    json_t *jail;
    json_t *merged;
    GStrv kept_stems;
    gboolean has_own_secret;
} Merge;

/* The jail keeps an entry of a login that it made, and one of its own that the host lacks. */
static void merge_entry(Merge *merge, GStrv description, const char *path)
{
    json_t *entry = find(merge->jail, path, FALSE);
    const char *access = json_string_value(find(entry, description[AJ_LOGIN_ACCESS], FALSE));
    gboolean is_own = access != NULL && *access != '\0' && strstr(access, AJ_LOGIN_MARK) == NULL;
    gboolean is_listed = json_is_array(find_parent(merge->jail, path, FALSE));

    merge->has_own_secret |= is_own;
    if (!mentions(entry, merge->kept_stems) &&
        (!is_own || (!is_listed && find(merge->merged, path, FALSE) != NULL)))
        return;

    if (*path == '\0') {
        json_decref(merge->merged);
        merge->merged = json_deep_copy(entry);
        return;
    }
    if (merge->merged == NULL)
        merge->merged = json_is_array(merge->jail) ? json_array() : json_object();
    if (is_listed)
        json_array_append(find_parent(merge->merged, path, FALSE), entry);
    else
        put(merge->merged, path, json_deep_copy(entry));
}

GStrv aj_parse_login_merge(const GString *input, char **arguments)
{
    if (g_strv_length(arguments) < 2)
        return NULL;

    json_auto_t *jail = load(input->str, input->len);
    g_auto(GStrv) kept_stems = g_strsplit(arguments[1], " ", -1);
    g_autoptr(GPtrArray) descriptions = unpack_all(arguments + 2);
    Merge merge = { jail, load(arguments[0], strlen(arguments[0])), kept_stems, FALSE };

    for (guint i = 0; jail != NULL && i < descriptions->len; i++) {
        GStrv description = descriptions->pdata[i];
        g_auto(GStrv) paths = list_entries(jail, description[AJ_LOGIN_ENTRY]);

        for (guint j = 0; paths[j] != NULL && j < MAX_LOGINS; j++)
            merge_entry(&merge, description, paths[j]);
    }

    g_autofree char *text = merge.merged != NULL ? dump(merge.merged, arguments[0]) : g_strdup("");

    json_decref(merge.merged);
    return AJ_ANSWER(text, merge.has_own_secret ? "own" : "");
}
