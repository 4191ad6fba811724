/* Keeps a gate that decides by itself informed. For any other gate, or none, these do nothing. */
#pragma once

#include "net/egress.h"

/* A failure becomes a warning, since the supervisor judges again whatever the gate lets through. */
void aj_gate_tell(const AjEgress *egress, const AjGateFact *fact);

/* Call when the user has answered for the rest of the run. */
void aj_gate_tell_answer(const AjEgress *egress, const AjEndpoint *destination);

/* Call when the rules, the run's answers or the published ports have changed. */
gboolean aj_gate_tell_all(const AjEgress *egress, GError **error);
