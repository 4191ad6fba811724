/* Finds the server name in a TLS ClientHello (RFC 8446 and RFC 6066). */
#include "common/bytes.h"
#include "helpers/broker/server_name.h"

enum {
    RECORD_CHANGE_CIPHER = 20,
    RECORD_ALERT = 21,
    RECORD_HANDSHAKE = 22,
    RECORD_HEADER_LENGTH = 5,
    CLIENT_HELLO = 1,
    EXTENSION_SERVER_NAME = 0,
    VERSION_AND_RANDOM = 34,
};

static AjServerNameCheck check_names(AjBytes extension, const char *name, char **other)
{
    AjBytes names = aj_bytes_take_counted(&extension, 2);

    while (names.length > 0) {
        aj_bytes_take(&names, 1);

        AjBytes claimed = aj_bytes_take_counted(&names, 2);
        if (!claimed.failed &&
            !aj_server_name_matches((const char *)claimed.data, claimed.length, name, other))
            return AJ_SERVER_NAME_REFUSED;
    }
    return names.failed || extension.length > 0 ? AJ_SERVER_NAME_REFUSED : AJ_SERVER_NAME_ACCEPTED;
}

/* Checks every name in the hello, since servers differ on which one they use. */
static AjServerNameCheck check_hello(AjBytes hello, const char *name, char **other)
{
    aj_bytes_take(&hello, VERSION_AND_RANDOM);
    aj_bytes_take_counted(&hello, 1); /* the session */
    aj_bytes_take_counted(&hello, 2); /* the ciphers */
    aj_bytes_take_counted(&hello, 1); /* the compression methods */
    if (hello.length == 0)
        return hello.failed ? AJ_SERVER_NAME_REFUSED : AJ_SERVER_NAME_ACCEPTED;

    AjBytes extensions = aj_bytes_take_counted(&hello, 2);
    while (extensions.length > 0) {
        guint type = aj_bytes_take_number(&extensions, 2);
        AjBytes extension = aj_bytes_take_counted(&extensions, 2);

        if (type == EXTENSION_SERVER_NAME &&
            check_names(extension, name, other) == AJ_SERVER_NAME_REFUSED)
            return AJ_SERVER_NAME_REFUSED;
    }
    return extensions.failed || hello.length > 0 ? AJ_SERVER_NAME_REFUSED : AJ_SERVER_NAME_ACCEPTED;
}

/* A hello may be cut into any number of records. */
static AjServerNameCheck check_records(AjBytes records, const char *name, char **other)
{
    g_autoptr(GByteArray) handshake = g_byte_array_sized_new(records.length);

    for (;;) {
        guint type = aj_bytes_take_number(&records, 1);
        aj_bytes_take(&records, 2);
        AjBytes fragment = aj_bytes_take_counted(&records, 2);

        if (records.failed)
            return AJ_SERVER_NAME_INCOMPLETE;
        if (type != RECORD_HANDSHAKE || fragment.length == 0)
            return AJ_SERVER_NAME_REFUSED;
        g_byte_array_append(handshake, fragment.data, fragment.length);

        AjBytes message = { handshake->data, handshake->len, FALSE };
        if (aj_bytes_take_number(&message, 1) != CLIENT_HELLO)
            return AJ_SERVER_NAME_REFUSED;

        AjBytes hello = aj_bytes_take_counted(&message, 3);
        if (!hello.failed)
            return check_hello(hello, name, other);
    }
}

AjServerNameCheck aj_tls_hello_inspect(const guint8 *data, gsize length, const char *name,
                                       char **other)
{
    if (length > 0 && (data[0] < RECORD_CHANGE_CIPHER || data[0] > RECORD_HANDSHAKE))
        return AJ_SERVER_NAME_ACCEPTED;
    if (length <= RECORD_HEADER_LENGTH)
        return AJ_SERVER_NAME_UNDECIDED;

    /*
     * Some servers accept odd versions, and skip an alert before the hello. But other protocols
     * start with a length that can look like a record type, so the first byte alone does not
     * decide.
     */
    guint first_length = data[3] << 8 | data[4];
    gboolean fits = data[0] == RECORD_HANDSHAKE ? data[1] == 3 || data[5] == CLIENT_HELLO
                                                : first_length == (data[0] == RECORD_ALERT ? 2 : 1);
    if (data[1] >= 0x10 || !fits)
        return AJ_SERVER_NAME_ACCEPTED;
    return check_records((AjBytes){ data, length, FALSE }, name, other);
}
