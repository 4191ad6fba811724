/* The subject of a [network] rule. */
#pragma once

#include "common/address.h"

typedef enum {
    AJ_HOST_ANY,
    AJ_HOST_SUBDOMAINS,
    AJ_HOST_NAME,
    AJ_HOST_PREFIX,
    AJ_HOST_LOCALHOST, /* 127.0.0.1 and ::1 on the host */
} AjHostKind;

enum {
    AJ_PORT_ANY = -1,
    AJ_PORT_WEB = 0, /* none was written: 443 and 80 */
};

typedef struct {
    AjHostKind kind;
    char *name;
    AjAddress address;
    guint bits; /* the prefix length, out of 128 */
    int port;
} AjDestination;

/* Also takes a URL, for its host and port. A path in it is an error unless `ignore_path`. */
gboolean aj_destination_parse(const char *text, gboolean ignore_path, AjDestination *destination,
                              GError **error);
void aj_destination_clear(AjDestination *destination);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjDestination, aj_destination_clear)

/* The canonical form, which parses back to the same destination. */
char *aj_destination_format(const AjDestination *destination);

gboolean aj_destination_has_port(const AjDestination *destination, guint16 port);

/* Whether the destination is a host name or *.DOMAIN. */
gboolean aj_destination_is_named(const AjDestination *destination);

/* Whether a named destination covers this normalised name and port. */
gboolean aj_destination_has_server(const AjDestination *destination, const char *name,
                                   guint16 port);

/* Higher for the more specific of two destinations that match the same host and port. */
guint aj_destination_specificity(const AjDestination *destination);
