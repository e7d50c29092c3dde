#include "link/ip/handshake.h"

#include "base/system.h"

#include <errno.h>
#include <poll.h>
#include <sodium/crypto_auth_hmacsha256.h>
#include <sodium/crypto_verify_32.h>
#include <string.h>
#include <sys/socket.h>

_Static_assert(sizeof(plait_greeting) == 96, "every version has this greeting");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are sent as they are stored");

static const char magic[8] = {'P', 'L', 'A', 'I', 'T', '\r', '\n', '\0'};

/* The step is part of the tag, so that no tag can be played back as another. */
static void make_tag(const plait_handshake *shake, unsigned char step, unsigned char *tag)
{
    const plait_greeting *call = shake->dialling ? &shake->own : &shake->other;
    const plait_greeting *reply = shake->dialling ? &shake->other : &shake->own;
    size_t tagged_bytes = offsetof(plait_greeting, tag);
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, shake->secret.bytes, sizeof shake->secret.bytes);
    crypto_auth_hmacsha256_update(&state, &step, 1);
    crypto_auth_hmacsha256_update(&state, (const unsigned char *)call, tagged_bytes);
    if (step != PLAIT_STEP_CALL) {
        crypto_auth_hmacsha256_update(&state, (const unsigned char *)reply, tagged_bytes);
    }
    crypto_auth_hmacsha256_final(&state, tag);
}

static bool is_genuine(const plait_handshake *shake, const unsigned char *tag)
{
    unsigned char expected[32];
    make_tag(shake, shake->step, expected);
    return crypto_verify_32(tag, expected) == 0 && shake->other.purpose == shake->own.purpose;
}

void plait_handshake_answer(plait_handshake *shake, plait_purpose purpose, const plait_note *note)
{
    *shake = (plait_handshake){.own = {.version = PLAIT_WIRE_VERSION, .purpose = purpose}};
    memcpy(shake->own.magic, magic, sizeof magic);
    plait_random(shake->own.nonce, sizeof shake->own.nonce);
    if (note != NULL) {
        shake->own.note = *note;
    }
}

void plait_handshake_dial(plait_handshake *shake, plait_purpose purpose, const plait_note *note,
                          const plait_secret *secret)
{
    plait_handshake_answer(shake, purpose, note);
    shake->dialling = true;
    shake->secret = *secret;
    make_tag(shake, PLAIT_STEP_CALL, shake->own.tag);
}

static bool is_sending(const plait_handshake *shake)
{
    return shake->dialling != (shake->step == PLAIT_STEP_REPLY);
}

plait_handshake_need plait_handshake_next(plait_handshake *shake)
{
    bool to_send = is_sending(shake);
    unsigned char *start = (unsigned char *)(to_send ? &shake->own : &shake->other);
    size_t bytes = sizeof(plait_greeting);
    if (shake->step == PLAIT_STEP_PROOF) {
        start = shake->proof;
        bytes = sizeof shake->proof;
    }
    return (plait_handshake_need){to_send, start + shake->moved, bytes - shake->moved};
}

/* A caller with no known secret gets a reply that proves nothing, so that it can name the cause. */
static void answer_call(plait_handshake *shake, plait_keyring keyring)
{
    /* The last is the newest, and the likeliest. */
    for (size_t i = keyring.count; i-- > 0;) {
        shake->secret = keyring.secrets[i];
        if (is_genuine(shake, shake->other.tag)) {
            make_tag(shake, PLAIT_STEP_REPLY, shake->own.tag);
            return;
        }
    }
    shake->refusing = true;
    shake->secret = (plait_secret){0};
    shake->own.note = (plait_note){0};
}

static plait_handshake_state finish_step(plait_handshake *shake, plait_keyring keyring)
{
    if (shake->step == PLAIT_STEP_CALL) {
        if (!shake->dialling) {
            answer_call(shake, keyring);
        }
        return PLAIT_HANDSHAKE_GOING;
    }
    if (shake->step == PLAIT_STEP_REPLY) {
        if (shake->dialling ? !is_genuine(shake, shake->other.tag) : shake->refusing) {
            return PLAIT_HANDSHAKE_WRONG_SECRET;
        }
        if (shake->dialling) {
            make_tag(shake, PLAIT_STEP_PROOF, shake->proof);
        }
        return PLAIT_HANDSHAKE_GOING;
    }
    if (!shake->dialling && !is_genuine(shake, shake->proof)) {
        return PLAIT_HANDSHAKE_WRONG_SECRET;
    }
    bool same_version = shake->other.version == shake->own.version;
    return same_version ? PLAIT_HANDSHAKE_DONE : PLAIT_HANDSHAKE_OTHER_VERSION;
}

plait_handshake_state plait_handshake_moved(plait_handshake *shake, size_t bytes,
                                            plait_keyring keyring)
{
    shake->moved += (uint8_t)bytes;
    bool reading_greeting = !is_sending(shake) && shake->step != PLAIT_STEP_PROOF;
    if (reading_greeting &&
        memcmp(shake->other.magic, magic, plait_min(shake->moved, sizeof magic)) != 0) {
        shake->state = PLAIT_HANDSHAKE_JUNK;
    } else if (plait_handshake_next(shake).bytes == 0) {
        shake->state = finish_step(shake, keyring);
        shake->step++;
        shake->moved = 0;
    }
    return shake->state;
}

plait_handshake_state plait_handshake_drive(plait_handshake *shake, int fd, plait_keyring keyring)
{
    while (shake->state == PLAIT_HANDSHAKE_GOING) {
        plait_handshake_need need = plait_handshake_next(shake);
        ssize_t moved = need.to_send ? send(fd, need.start, need.bytes, MSG_NOSIGNAL)
                                     : recv(fd, need.start, need.bytes, 0);
        if (moved > 0) {
            plait_handshake_moved(shake, (size_t)moved, keyring);
        } else if (moved < 0 && (errno == EAGAIN || errno == EINTR)) {
            break;
        } else {
            errno = moved == 0 ? EPIPE : errno;
            shake->state = PLAIT_HANDSHAKE_BROKEN;
        }
    }
    return shake->state;
}

short plait_handshake_events(const plait_handshake *shake)
{
    return is_sending(shake) ? POLLOUT : POLLIN;
}

void plait_secret_derive(const char *context, const void *text, size_t bytes, plait_secret *secret)
{
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, (const unsigned char *)context, strlen(context));
    crypto_auth_hmacsha256_update(&state, text, bytes);
    crypto_auth_hmacsha256_final(&state, secret->bytes);
}
