/*
 * Programs connect a UDP socket only to learn their own address, so the gate lets that succeed. It
 * aims the socket at a closed port in the jail. The refusal is reported only if something is sent.
 */
#pragma once

#include "net/egress.h"

/* All zero to begin with. */
typedef struct {
    AjDial dials[16];
    guint count;
} AjDatagrams;

void aj_datagrams_note(AjDatagrams *datagrams, const AjEgress *egress, const AjDial *dial);

/* `namespace` is the jail's network. */
void aj_datagrams_report(const AjDatagrams *datagrams, const AjEgress *egress, int namespace);
