/* The policy as rows for the eBPF gate's trie. This touches no map. */
#pragma once

#include "gate_maps.h"
#include "policy/policy.h"

typedef struct {
    AjGateKey key;
    AjGateEntry entry;
} AjGateRow;

/* For the rules and remembered answers on addresses and localhost, and for the classes of address.
 */
GArray *aj_gate_rows_for_policy(const AjPolicy *policy);

/* For the synthetic address of a name, on all ports. */
GArray *aj_gate_rows_for_name(const AjPolicy *policy, const char *name, const AjAddress *address);

/* Port 0 stands for every port that has no row of its own. */
AjGateRow aj_gate_row_exact(const AjEndpoint *endpoint, AjVerdict verdict);
