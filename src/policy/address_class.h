/* Classes of IP address. Allowing a host name opens only its public addresses. */
#pragma once

#include "common/address.h"

typedef enum {
    AJ_ADDRESS_PUBLIC,
    AJ_ADDRESS_PRIVATE,    /* needs `allow private` or an address rule */
    AJ_ADDRESS_LINK_LOCAL, /* cloud metadata lives here; needs a rule for the exact address */
} AjAddressClass;

AjAddressClass aj_address_classify(const AjAddress *address);

/* The IPv4 address that a translated or tunnelled IPv6 address leads to. */
gboolean aj_address_embedded_v4(const AjAddress *address, AjAddress *embedded);

/* Visits each range. The longest match for an address is never stricter than its true class. */
typedef void (*AjRangeVisitor)(const AjAddress *prefix, guint bits, AjAddressClass class,
                               gpointer data);
void aj_address_foreach_range(AjRangeVisitor visit, gpointer data);
