/* How a connection starts: each end proves that it knows a secret, without showing it.
 *
 *     dialler  -> greeting: magic, version, purpose, nonce, note, and a tag over them
 *     listener -> greeting, with a tag over both greetings
 *     dialler  -> proof: another tag over both greetings
 *
 * Tags are HMAC-SHA-256. This exchange is the same in every version of Plait, so that two versions
 * can tell each other so, and a stranger cannot pose as another version. No byte beyond it is read.
 */
#ifndef PLAIT_LINK_IP_HANDSHAKE_H
#define PLAIT_LINK_IP_HANDSHAKE_H

#include "base/portable.h"
#include "link/ip/secret.h"

/* Of everything that follows a handshake, for any purpose. */
#define PLAIT_WIRE_VERSION 4

typedef enum plait_purpose {
    PLAIT_PURPOSE_MEETING = 1,
    PLAIT_PURPOSE_DATA = 2
} plait_purpose;

/* Whatever each end wants to say of itself. It is authenticated, but not hidden. */
typedef struct plait_note {
    uint64_t word[4];
} plait_note;

/* Numbers are little-endian, as on every host that Plait runs on. */
typedef struct plait_greeting {
    char magic[8];
    uint32_t version;
    uint32_t purpose;
    unsigned char nonce[16];
    plait_note note;
    unsigned char tag[32];
} plait_greeting;

typedef enum plait_handshake_state {
    PLAIT_HANDSHAKE_GOING,
    PLAIT_HANDSHAKE_DONE,
    PLAIT_HANDSHAKE_OTHER_VERSION, /* It has proved the secret; see `other.version`. */
    PLAIT_HANDSHAKE_WRONG_SECRET,  /* It is Plait, of another job or for another purpose. */
    PLAIT_HANDSHAKE_JUNK,          /* It is not Plait. */
    PLAIT_HANDSHAKE_BROKEN         /* See errno, which is EPIPE if it hung up. */
} plait_handshake_state;

enum {
    PLAIT_STEP_CALL,
    PLAIT_STEP_REPLY,
    PLAIT_STEP_PROOF
};

/* Plain bytes that hold nothing, so it may be moved or dropped at any time. */
typedef struct plait_handshake {
    plait_greeting own;
    plait_greeting other;
    unsigned char proof[32];
    plait_secret secret; /* The one that was proved. */
    plait_handshake_state state;
    bool dialling;
    bool refusing;
    uint8_t step;
    uint8_t moved; /* Bytes of this step. */
} plait_handshake;

/* A dialler has one secret. A listener admits any of several. */
typedef struct plait_keyring {
    const plait_secret *secrets;
    size_t count;
} plait_keyring;

/* A null note is all zeros. */
void plait_handshake_dial(plait_handshake *shake, plait_purpose purpose, const plait_note *note,
                          const plait_secret *secret);
void plait_handshake_answer(plait_handshake *shake, plait_purpose purpose, const plait_note *note);

/* While it is going, the next bytes must be either sent from `start` or received into it. */
typedef struct plait_handshake_need {
    bool to_send;
    void *start;
    size_t bytes;
} plait_handshake_need;

plait_handshake_need plait_handshake_next(plait_handshake *shake);

/* That many of them have been moved. A dialler's keyring is not looked at. */
plait_handshake_state plait_handshake_moved(plait_handshake *shake, size_t bytes,
                                            plait_keyring keyring);

/* Moves what the socket takes and has, even while it is connecting. If the handshake is still
 * going, call again when poll() finds plait_handshake_events(). */
plait_handshake_state plait_handshake_drive(plait_handshake *shake, int fd, plait_keyring keyring);
short plait_handshake_events(const plait_handshake *shake);

/* Makes a secret of any text. Different contexts give unrelated secrets. */
void plait_secret_derive(const char *context, const void *text, size_t bytes, plait_secret *secret);

#endif
