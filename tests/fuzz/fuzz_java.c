/* A Java trust store, to which a certificate is added. */
#include "fuzz.h"
#include "plan/java_stores.h"

void fuzz(AjBytes input)
{
    static const guint8 certificate[] = "the keeper's certificate";
    g_autoptr(GString) store =
        aj_java_store_add(input, (AjBytes){ certificate, sizeof certificate, FALSE });

    require(store == NULL ||
            memmem(store->str, store->len, certificate, sizeof certificate) != NULL);
}
