#include "net/names.h"

#include "host/loopback.h"

/* Only 198.18.0.2 to 198.18.255.255 are used, which bounds the table. */
enum {
    FIRST_HOST = 2,
    CAPACITY = 65536 - FIRST_HOST,
};

struct AjNames {
    GPtrArray *by_slot;
    GHashTable *slots; /* name → its slot */
    guint next;
};

AjNames *aj_names_new(void)
{
    AjNames *names = g_new0(AjNames, 1);

    names->by_slot = g_ptr_array_new_with_free_func(g_free);
    names->slots = g_hash_table_new(g_str_hash, g_str_equal);
    return names;
}

void aj_names_free(AjNames *names)
{
    g_hash_table_unref(names->slots);
    g_ptr_array_unref(names->by_slot);
    g_free(names);
}

static guint take_slot(AjNames *names, const char *name)
{
    guint slot = names->next;

    names->next = (slot + 1) % CAPACITY;
    if (slot == names->by_slot->len) {
        g_ptr_array_add(names->by_slot, NULL);
    } else {
        g_hash_table_remove(names->slots, names->by_slot->pdata[slot]);
        g_free(names->by_slot->pdata[slot]);
    }
    names->by_slot->pdata[slot] = g_strdup(name);
    g_hash_table_insert(names->slots, names->by_slot->pdata[slot], GUINT_TO_POINTER(slot));
    return slot;
}

AjAddress aj_names_assign(AjNames *names, const char *name)
{
    AjAddress address = aj_synthetic_network;
    gpointer known;
    guint slot = g_hash_table_lookup_extended(names->slots, name, NULL, &known)
                     ? GPOINTER_TO_UINT(known)
                     : take_slot(names, name);

    address.bytes[14] = (slot + FIRST_HOST) >> 8;
    address.bytes[15] = (slot + FIRST_HOST) & 0xff;
    return address;
}

const char *aj_names_find(const AjNames *names, const AjAddress *address)
{
    guint host = address->bytes[14] << 8 | address->bytes[15];

    if (!aj_address_in_prefix(address, &aj_synthetic_network, AJ_IPV4_PREFIX_BITS + 16) ||
        host < FIRST_HOST || host - FIRST_HOST >= names->by_slot->len)
        return NULL;
    return names->by_slot->pdata[host - FIRST_HOST];
}
