#include "services/ssh_message.h"

#include "protocol/parse_client.h"

enum {
    SHA256_BYTES = 32,
};

static AjBytes take_string(AjBytes *rest)
{
    return aj_bytes_take_counted(rest, 4);
}

static void skip_strings(AjBytes *rest, guint count)
{
    for (guint i = 0; i < count; i++)
        take_string(rest);
}

/*
 * Anything that starts like a request to authenticate (RFC 4252, section 7) is a login, whatever
 * follows, since a server might accept it. A commit starts as in OpenSSH's PROTOCOL.sshsig.
 */
static AjPurpose find_purpose(AjBytes data)
{
    static const char commit[] = "SSHSIG\0\0\0\3git";

    if (data.length >= sizeof commit - 1 && memcmp(data.data, commit, sizeof commit - 1) == 0)
        return AJ_PURPOSE_COMMIT;
    skip_strings(&data, 1);
    return aj_bytes_take_number(&data, 1) == AJ_SSH_USERAUTH_REQUEST ? AJ_PURPOSE_LOGIN
                                                                     : AJ_PURPOSE_OTHER;
}

/*
 * Checks the helper's `kind`, and reads the key and the purpose, from the bytes that will be
 * forwarded. So even a compromised helper cannot get one request judged as another.
 */
static gboolean confirm(AjSshRequestKind kind, AjBytes message, AjSshSigning *signing)
{
    guint32 type = aj_bytes_take_number(&message, 1);
    AjBytes first = take_string(&message);

    signing->key = first;
    signing->purpose = find_purpose(take_string(&message));
    switch (kind) {
    case AJ_SSH_LIST:
        return type == AJ_SSH_REQUEST_IDENTITIES;
    case AJ_SSH_BIND:
        return type == AJ_SSH_EXTENSION && aj_bytes_is_text(first, AJ_SSH_SESSION_BIND);
    case AJ_SSH_SIGN:
        return type == AJ_SSH_SIGN_REQUEST && !message.failed;
    default:
        return kind == AJ_SSH_UNKNOWN_EXTENSION || kind == AJ_SSH_FORBIDDEN;
    }
}

AjSshRequestKind aj_ssh_read_request(AjBytes message, AjSshSigning *signing, GError **error)
{
    aj_parse_check(NULL);

    g_autofree char *answer =
        aj_parse_one(AJ_PARSE_SSH_REQUEST, message.data, message.length, NULL);

    if (answer == NULL || !confirm(g_ascii_digit_value(*answer), message, signing)) {
        aj_parse_reject();
        aj_parse_check(error);
        return AJ_SSH_FORBIDDEN;
    }
    g_strlcpy(signing->name, answer + 1, sizeof signing->name);
    return g_ascii_digit_value(*answer);
}

gboolean aj_ssh_find_key(AjBytes list, AjBytes key, AjBytes *comment)
{
    if (aj_bytes_take_number(&list, 1) != AJ_SSH_IDENTITIES_ANSWER)
        return FALSE;
    for (guint32 count = aj_bytes_take_number(&list, 4); count > 0; count--) {
        AjBytes listed = take_string(&list);

        *comment = take_string(&list);
        if (list.failed)
            return FALSE;
        if (listed.length == key.length && memcmp(listed.data, key.data, key.length) == 0)
            return TRUE;
    }
    return FALSE;
}

/* A certificate has its type, a nonce, and then the fields of its key. */
static gboolean add_certified_key(GChecksum *sum, AjBytes rest)
{
    static const struct {
        const char *stem;
        const char *ending;
        guint fields;
    } types[] = {
        { "ssh-ed25519", "", 1 },
        { "ssh-rsa", "", 2 },
        { "ssh-dss", "", 4 },
        { "ecdsa-sha2-nistp256", "", 2 },
        { "ecdsa-sha2-nistp384", "", 2 },
        { "ecdsa-sha2-nistp521", "", 2 },
        { "sk-ssh-ed25519", "@openssh.com", 2 },
        { "sk-ecdsa-sha2-nistp256", "@openssh.com", 3 },
    };
    AjBytes type = take_string(&rest);

    skip_strings(&rest, 1);
    for (gsize i = 0; i < G_N_ELEMENTS(types); i++) {
        g_autofree char *certified = g_strconcat(types[i].stem, "-cert-v01@openssh.com", NULL);
        AjBytes after = rest;

        skip_strings(&after, types[i].fields);
        if (!aj_bytes_is_text(type, certified) || after.failed)
            continue;

        g_autofree char *plain = g_strconcat(types[i].stem, types[i].ending, NULL);
        guint32 length = GUINT32_TO_BE(strlen(plain));

        g_checksum_update(sum, (const guint8 *)&length, sizeof length);
        g_checksum_update(sum, (const guint8 *)plain, -1);
        g_checksum_update(sum, rest.data, (gssize)(rest.length - after.length));
        return TRUE;
    }
    return FALSE;
}

char *aj_ssh_fingerprint(AjBytes key)
{
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    guint8 digest[SHA256_BYTES];
    gsize length = sizeof digest;

    if (!add_certified_key(sum, key))
        g_checksum_update(sum, key.data, (gssize)key.length);
    g_checksum_get_digest(sum, digest, &length);

    g_autofree char *text = g_base64_encode(digest, length);
    return g_strdup_printf("SHA256:%.*s", (int)strcspn(text, "="), text);
}
