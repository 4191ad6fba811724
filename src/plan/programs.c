#include "plan/programs.h"

#include <elf.h>
#include <fcntl.h>
#include <paths.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/lookup_error.h"
#include "common/text.h"
#include "common/tree.h"
#include "git/config.h"
#include "plan/derived.h"
#include "plan/installation.h"
#include "policy/secret_names.h"
#include "protocol/parse_client.h"

enum {
    MAX_DEPTH = 4,
    MAX_SCRIPT_BYTES = 1 << 18, /* of a longer one, only this much is searched for secrets */
    MAX_WRAPPER_BYTES = 1 << 12,
};

typedef struct {
    AjPlan *plan;
    const char *search_path;
    const char *reason;
    gboolean is_command;
    gboolean redacts; /* a script with a secret gets placeholders, and is not withheld */
    int depth;
} Offer;

static gboolean offer_program(Offer offer, const char *path);

static char *find_in(const AjPlan *plan, const char *directory, const char *name)
{
    const char *start = *directory == '/' ? "/" : plan->policy->context->directory;
    g_autofree char *path = g_build_filename(start, directory, name, NULL);
    g_auto(AjResolved) place = { 0 };

    if (!aj_tree_access(path, X_OK))
        return NULL;
    aj_resolve(plan->files->resolver, path, &place);

    const AjGrant *grant = aj_file_map_lookup(plan->files, place.real);
    return place.exists && S_ISREG(place.status.st_mode) &&
                   (grant == NULL || grant->verdict != AJ_VERDICT_HIDE ||
                    (grant->rule->origin.layer == AJ_LAYER_IMPLIED && !grant->rule->overrides))
               ? g_steal_pointer(&path)
               : NULL;
}

char *aj_program_find(const AjPlan *plan, const char *name, const char *search_path)
{
    if (strchr(name, '/') != NULL)
        return find_in(plan, name, NULL);
    if (search_path == NULL)
        search_path = g_environ_getenv(plan->environment, "PATH");

    g_auto(GStrv) directories =
        g_strsplit(search_path != NULL ? search_path : _PATH_DEFPATH, ":", -1);
    char *path = NULL;

    for (char **directory = directories; path == NULL && *directory != NULL; directory++)
        path = find_in(plan, *directory, name);
    return path;
}

gboolean aj_program_is_one(const char *real)
{
    return aj_tree_access(real, X_OK) &&
           (aj_tree_starts_with(real, ELFMAG) || aj_tree_starts_with(real, "#!"));
}

/* Returns a file's text up to its first NUL byte, which is next to nothing for a compiled one. */
static GString *read_text(const AjResolved *place)
{
    aj_autofd int fd = aj_tree_open_file(AT_FDCWD, place->real);
    GString *text = g_string_new(NULL);
    char block[4096];
    ssize_t count = 0;

    while (text->len < MAX_SCRIPT_BYTES && (count = read(fd, block, sizeof block)) > 0) {
        gsize length = strnlen(block, count);

        g_string_append_len(text, block, (gssize)length);
        if (length < (gsize)count)
            break;
    }
    /* The part that was not read may hold a secret. */
    if (count < 0)
        aj_lookup_error_note(place->real);
    return text;
}

/* A script such as get-token may be little else than a bare password, which no scanner can tell. */
static gboolean is_named_like_secret(const char *real)
{
    const char *name = strrchr(real, '/') + 1;

    return aj_name_looks_secret(name) || strstr(name, "askpass") != NULL;
}

/* The redactor leaves these alone: a password typed into a command, and a key with no name. */
static gboolean has_bare_secret(const char *text, gboolean or_key)
{
    static const char passwords[] =
        "(?s:.*?)(\\b(sshpass +-p *|(mysql|mariadb).{0,200}? -p|login .{0,200}?-p +|"
        "redis-cli.{0,200}? -a +|sqlcmd.{0,200}? -P *|xfreerdp.{0,200}? /p:|"
        "smbclient.{0,200}? -U *\\S+%|lftp.{0,200}? -u *\\S+,|nmcli.{0,200}? password +|"
        "oathtool( +-\\S+)++ +|sudo -S.{0,200}?<<< *|"
        "(echo|printf)( +-\\w+| +.%s(\\\\n)?.)*+ +(?=.*\\|.*(sudo -S|pass[-\\w]*stdin))|"
        "set +-\\w+ +\\w*(KEY|TOKEN|SECRET|PASSWORD) +|login\\([^\\n,]+, *(?=[\"']))|"
        "assword.*\\s*send +(-- +)?|\\$pass(word|wd)? *= *(?=[\"']))[\"']?+[^\\s\"'$`(<-](?s).*";
    /* Not an alphabet, and not a name such as Base64EncodedMessage. */
    static const char keys[] =
        "(?s).*?(?<![[:alnum:]])(?=[[:alnum:]]{20})(?=[a-z\\d]*+[A-Z])(?=[A-Z\\d]*+[a-z])"
        "(?=[a-zA-Z]*+\\d)(?![a-zA-Z]*+0123|([A-Za-z][a-z]{2,}+\\d*+)++(?![[:alnum:]])).*";

    return aj_text_matches(passwords, text) || (or_key && aj_text_matches(keys, text));
}

gboolean aj_program_has_bare_secret(const AjResolved *script, gboolean or_key)
{
    g_autoptr(GString) text = read_text(script);

    return has_bare_secret(text->str, or_key);
}

/* With the usual umask, only chmod makes a script unreadable in a directory that is readable. */
static gboolean is_closed_on_purpose(const AjResolved *place)
{
    if (place->status.st_mode & (S_IRWXG | S_IRWXO))
        return FALSE;

    g_autofree char *directory = g_path_get_dirname(place->real);
    return (aj_tree_look(directory).st_mode & S_IROTH) != 0;
}

static gboolean holds_secret(const AjResolved *place, const GString *text)
{
    const char *real = place->real;

    if (g_str_has_prefix(text->str, ELFMAG))
        return FALSE;
    if ((text->len <= MAX_WRAPPER_BYTES && is_named_like_secret(real)) ||
        is_closed_on_purpose(place) || has_bare_secret(text->str, TRUE))
        return TRUE;
    if (!aj_git_config_may_hold_secret(text))
        return FALSE;

    g_auto(GStrv) answer =
        aj_parse(AJ_PARSE_REDACT, text->str, text->len, (const char *[]){ "script", real, NULL });
    return answer == NULL || g_strv_length(answer) != 2;
}

/* Returns the program that a script's #! line names, skipping env(1). */
static char *find_interpreter(const Offer *offer, const char *text)
{
    g_autofree char *line = g_strndup(text + 2, strcspn(text + 2, "\r\n"));
    g_auto(GStrv) words = g_strsplit_set(g_strstrip(line), " \t", -1);
    char **word = words;

    if (*word != NULL && g_str_has_suffix(*word, "/env"))
        do
            word++;
        while (*word != NULL && (**word == '\0' || **word == '-' || strchr(*word, '=') != NULL));
    return *word == NULL ? NULL : aj_program_find(offer->plan, *word, offer->search_path);
}

/* A variable other than HOME is taken for the script's own directory, as $basedir in npm's is. */
static char *expand_word(const Offer *offer, const char *script, const char *word)
{
    const char *rest = strchr(word, '/');

    if (rest == word)
        return g_strdup(word);
    if (g_str_has_prefix(word, "~/") || g_str_has_prefix(word, "$HOME/") ||
        g_str_has_prefix(word, "${HOME}/"))
        return g_build_filename(offer->plan->policy->context->home, rest, NULL);

    g_autofree char *directory = g_path_get_dirname(script);
    return *word == '$' && rest != NULL && *script != '\0' ? g_build_filename(directory, rest, NULL)
                                                           : NULL;
}

/* Only code is followed. A data file that a script names may be where it keeps its token. */
static void offer_if_code(const Offer *offer, const char *script, const char *word)
{
    g_autofree char *path = expand_word(offer, script, word);
    g_auto(AjResolved) place = { 0 };

    if (path == NULL)
        return;
    aj_resolve(offer->plan->files->resolver, path, &place);
    if (S_ISREG(place.status.st_mode) && strcmp(place.real, script) != 0 &&
        (aj_text_matches("(?s).*\\.(jar|phar|[cm]?js|py|rb|pl)", path) ||
         aj_program_is_one(place.real)))
        offer_program(*offer, path);
}

/* A shim or a wrapper is short, and names the real program. */
static void follow_wrapper(const Offer *offer, const char *script, const char *text)
{
    if (strlen(text) > MAX_WRAPPER_BYTES)
        return;
    for (const char *at = text; *at != '\0';) {
        gsize length = strcspn(at, " \t\r\n\"'`;=:()<>|&");
        gboolean is_quoted = at > text && (at[-1] == '"' || at[-1] == '\'');
        g_autofree char *word = g_strndup(at, is_quoted ? strcspn(at, "\"'\n") : length);

        offer_if_code(offer, script, word);
        at += MAX(length, 1);
    }
}

/*
 * Returns FALSE if the program would lack its installation. A jail could have made a directory look
 * like one, in order to show it to the next jail.
 */
static gboolean offer_installation(const Offer *offer, const char *file)
{
    AjPlan *plan = offer->plan;
    g_autofree char *directory = g_path_get_dirname(file);
    g_autofree char *prefix = aj_installation_prefix(directory);

    if (aj_file_map_is_writable(plan->files, file) || aj_derived_is_shown_by_rule(plan, prefix))
        return TRUE;
    if (!offer->is_command && aj_file_map_is_tainted(plan->files, prefix, G_MAXINT64 - 1))
        return strstr(file, "/node_modules/") == NULL &&
               aj_installation_classify(plan, prefix) == AJ_INSTALLATION_NONE;

    aj_installation_offer_packages(plan, file, offer->reason);
    aj_installation_offer(plan, prefix, offer->reason);
    return TRUE;
}

/* Python finds its environment from a link's place, and not from the file that it leads to. */
static gboolean offer_installations(const Offer *offer, const AjResolved *place)
{
    gboolean is_complete = TRUE;

    for (guint i = 0; i < place->links->len; i++) {
        const char *link = ((const AjLink *)place->links->pdata[i])->path;

        if (!S_ISDIR(aj_tree_stat(link)))
            is_complete = is_complete && offer_installation(offer, link);
    }
    return is_complete && offer_installation(offer, place->real);
}

static gboolean offer_program(Offer offer, const char *path)
{
    AjPlan *plan = offer.plan;
    g_auto(AjResolved) place = { 0 };

    aj_resolve(plan->files->resolver, path, &place);

    /* As for /usr/bin/env, which most scripts name. */
    if (offer.depth > 0 && place.links->len == 0 && aj_derived_is_shown_by_rule(plan, place.real))
        return TRUE;

    const AjGrant *before = aj_file_map_lookup(plan->files, place.real);
    gboolean is_trusted = aj_derived_is_trusted(plan, &place);

    /* What a jail could have written must not decide what the next jail may read. */
    if (!S_ISREG(place.status.st_mode) || aj_file_map_untrusted_link(plan->files, &place) != NULL ||
        (!is_trusted && !offer.is_command) ||
        (before != NULL && before->verdict == AJ_VERDICT_HIDE) ||
        !offer_installations(&offer, &place))
        return aj_derived_is_visible(plan, place.real);

    g_autoptr(GString) text = read_text(&place);
    if (offer.is_command) {
        aj_file_map_offer(plan->files, path, offer.reason);
    } else if (!aj_derived_is_visible(plan, place.real) && holds_secret(&place, text)) {
        if (!offer.redacts || is_named_like_secret(place.real)) {
            aj_derived_withhold(plan, place.real, "a script that seems to hold a secret");
            return FALSE;
        }
        aj_derived_offer_redacted(plan, path, "script", offer.reason);
    } else if (!aj_derived_offer(plan, path, offer.reason)) {
        return FALSE;
    }
    if (!is_trusted || ++offer.depth > MAX_DEPTH)
        return TRUE;

    if (g_str_has_prefix(text->str, "#!")) {
        g_autofree char *interpreter = find_interpreter(&offer, text->str);

        if (interpreter != NULL)
            offer_program(offer, interpreter);
    }
    offer.is_command = offer.redacts = FALSE;
    if (aj_derived_is_on(plan)) {
        follow_wrapper(&offer, place.real, text->str);
        aj_installation_offer_releases(plan, strrchr(place.real, '/') + 1, offer.reason);
    }
    return TRUE;
}

gboolean aj_program_offer(AjPlan *plan, const char *path, const char *reason)
{
    return offer_program((Offer){ .plan = plan, .reason = reason }, path);
}

void aj_program_offer_redacted(AjPlan *plan, const char *path, const char *reason)
{
    g_auto(AjResolved) place = { 0 };

    aj_resolve(plan->files->resolver, path, &place);

    /* Nothing can be told of a binary file, which may be a key store. */
    g_autoptr(GString) text = read_text(&place);
    if ((goffset)text->len == place.status.st_size || aj_program_is_one(place.real))
        offer_program((Offer){ .plan = plan, .reason = reason, .redacts = TRUE }, path);
}

void aj_program_offer_named(AjPlan *plan, const char *command, const char *reason)
{
    follow_wrapper(&(Offer){ .plan = plan, .reason = reason }, "", command);
}

void aj_program_offer_command(AjPlan *plan, const char *path, const char *search_path)
{
    offer_program((Offer){ plan, search_path, "the command's installation", TRUE, FALSE, 0 }, path);
}
