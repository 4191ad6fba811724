/* A saved directory: its entries one after another, sorted by name. */
#pragma once

#include "checkpoint/pack.h"

typedef struct {
    GString *bytes;
    GArray *entries; /* AjEntry, whose names lie in `bytes` */
} AjListing;

void aj_listing_clear(AjListing *listing);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjListing, aj_listing_clear)

/* Anything but a saved directory gives an empty listing. */
gboolean aj_listing_read(AjPack *pack, const AjEntry *directory, AjListing *listing,
                         GError **error);

/* A name that is not there gives an entry whose mode is 0. */
const AjEntry *aj_listing_find(const AjListing *listing, const char *name);

void aj_listing_append(GString *bytes, const AjEntry *entry);

/* The entry of "/". */
AjEntry aj_checkpoint_top(const AjCheckpoint *checkpoint);
