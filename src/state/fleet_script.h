/* fleet_script.h: the one script through which a replica tells its news and reads the others'. */
#pragma once

/* ARGV: the replica's number; the batch's number, or 0 for none; its lines; 1 if they may have been
 * sent before; the id of the last entry read from the log; a kind of news whose kept lines are
 * wanted, or nothing; the cursor for those; and how many entries to read. */
extern const char FLEET_SCRIPT[];

enum fleet_reply {
    REPLY_NOW,
    REPLY_EPOCH, /* changes when Redis has lost the log */
    REPLY_CURSOR,
    REPLY_KEPT,
    REPLY_ENTRIES,
    REPLY_PLACE_KEPT, /* 0 when the last entry read is no longer in the log */
};

enum fleet_entry { ENTRY_ID, ENTRY_REPLICA, ENTRY_BATCH, ENTRY_AT, ENTRY_LINES };
