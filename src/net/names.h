/* The synthetic addresses that the jail's DNS gives out, each of which stands for one name. */
#pragma once

#include "common/address.h"

typedef struct AjNames AjNames;

AjNames *aj_names_new(void);
void aj_names_free(AjNames *names);

/* When all addresses are taken, the oldest is reused. */
AjAddress aj_names_assign(AjNames *names, const char *name);

/* NULL for an address that stands for no name. */
const char *aj_names_find(const AjNames *names, const AjAddress *address);
