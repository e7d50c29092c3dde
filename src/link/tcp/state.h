/* The link's data, and what its files ask of each other. One mutex guards all of it, except for the
 * atomics; functions declared here are called with it held, and never block. */
#ifndef PLAIT_LINK_TCP_STATE_H
#define PLAIT_LINK_TCP_STATE_H

#include "link/ip/handshake.h"
#include "link/ip/meter.h"
#include "link/ip/sockets.h"
#include "link/tcp/frame.h"
#include "link/tcp/keys.h"
#include "link/tcp/stream_state.h"
#include "link/ucx/gpu_memory.h"

#include <pthread.h>
#include <stdatomic.h>

/* ---- Connections ---- */

#define PLAIT_BATCH_FRAMES 8

typedef struct plait_batched {
    plait_frame frame;
    const unsigned char *body;
    size_t body_bytes;
    const plait_outgoing *source; /* Whose payload `body` points into, if anyone's. */
    void *copy;
} plait_batched;

/* Frames that a connection must send, in this order, before any other. */
typedef struct plait_batch {
    plait_batched frames[PLAIT_BATCH_FRAMES];
    size_t count;
    size_t first;
    size_t first_sent_bytes;
} plait_batch;

/* The frame that a connection is receiving. */
typedef struct plait_intake {
    plait_frame frame;
    size_t header_bytes;
    size_t body_bytes;
    size_t body_left;
    plait_stream *stream;
    plait_incoming *target; /* Null if the body is dropped. */
    bool goes_to_gpu;       /* A card writes it to the target's place there. */
} plait_intake;

typedef enum plait_connection_phase {
    PLAIT_CONNECTION_DIALLING,
    PLAIT_CONNECTION_GREETING,
    PLAIT_CONNECTION_OPEN,
    PLAIT_CONNECTION_CLOSED /* It is freed at the end of the turn. */
} plait_connection_phase;

/* A lookout carries nothing. A kernel resets a dead process's connections that hold unread bytes,
 * as a firewall might, but it closes this one in the orderly way, which nothing else does. */
typedef enum plait_role {
    PLAIT_ROLE_CARRIER,
    PLAIT_ROLE_LOOKOUT,
    PLAIT_ROLE_PROBE /* It is closed as soon as the other kernel has answered. */
} plait_role;

/* What a process has descriptors for. The program needs some, and so does each new remote. */
typedef enum plait_room {
    PLAIT_ROOM_FOR_ALL,
    PLAIT_ROOM_FOR_PATHS, /* One connection on each. */
    PLAIT_ROOM_FOR_NEEDS
} plait_room;

typedef struct plait_pairing plait_pairing;
typedef struct plait_rdma_connection plait_rdma_connection;

typedef struct plait_connection {
    plait_link link;             /* Among its remote's, the strangers or the closed. */
    plait_rdma_connection *rdma; /* Null for a socket. */
    int fd;
    uint32_t events;
    plait_connection_phase phase;
    plait_role role;
    plait_remote *remote;
    plait_pairing *pairing;
    unsigned attempt; /* Which of the pairing's, if it was dialled. */
    uint64_t dialled_ns;
    uint64_t since_ns; /* When it was made, or once open, when it opened. */
    plait_handshake shake;

    plait_endpoint own_end;
    plait_endpoint other_end;
    bool checked;
    int send_error;
    uint64_t written_bytes;
    plait_carrier carrier;
    plait_batch batch;
    plait_intake intake;
} plait_connection;

/* Why a connection ended or never opened: an errno, or one of these. */
enum {
    PLAIT_CAUSE_CLOSED = -1,
    PLAIT_CAUSE_SILENT = -2,
    PLAIT_CAUSE_CONGESTED = -3,
    PLAIT_CAUSE_CORRUPT = -4,
    PLAIT_CAUSE_NO_ANSWER = -5,
    PLAIT_CAUSE_NO_GREETING = -6,
    PLAIT_CAUSE_NOT_PLAIT = -7,
    PLAIT_CAUSE_OTHER_PROCESS = -8,
    PLAIT_CAUSE_OTHER_VERSION = -9,
    PLAIT_CAUSE_UNWANTED = -10,
    PLAIT_CAUSE_CARD_GAVE_UP = -11, /* This and the next four are only for RDMA. */
    PLAIT_CAUSE_FAILED_THERE = -12,
    PLAIT_CAUSE_OVERTAKEN = -13,
    PLAIT_CAUSE_REVOKED = -14,
    PLAIT_CAUSE_NO_ROOM = -15,
    PLAIT_CAUSE_TOO_FAR_AHEAD = -16
};

/* ---- Remotes ---- */

typedef struct plait_card_entry {
    plait_ip ip;
    uint8_t nic; /* The index of its card's first entry. */
    uint8_t speed_class;
} plait_card_entry;

/* What a plait_net_address holds. */
typedef struct plait_net_card {
    uint64_t process_id;
    uint16_t port;
    uint16_t count;
    plait_card_entry entries[PLAIT_MAX_ADDRESSES];
    bool is_abridged; /* It may lack the last entries, and has no speeds. */
} plait_net_card;

#define PLAIT_MOST_ATTEMPTS 4

/* One way to dial a pairing. */
typedef struct plait_attempt {
    const plait_interface *from; /* Null if the kernel chooses. */
    bool through_device;
    plait_ip to;
    int cause;
    unsigned refusals; /* Of a secret. */
} plait_attempt;

/* A NIC of this host and one of the remote's: a path, if any of their addresses connect. Over
 * RDMA the NICs are ports, and there are no attempts. */
struct plait_pairing {
    plait_link link;
    plait_path path;
    uint8_t own_nic;
    uint8_t other_nic;
    bool routed;
    plait_attempt attempts[PLAIT_MOST_ATTEMPTS];
    unsigned attempt_count;
    unsigned next_attempt;
    unsigned failures;  /* Since it last connected. */
    bool is_unanswered; /* The last of those was not just a process that is slow to greet. */
    uint64_t retry_ns;
    uint64_t refused_ns; /* When its last call failed, if that was refused; else 0. */
    int lost_for;        /* Why an open connection last ended. */
    uint64_t carrier_lost_ns;
    bool was_corrupt;
    plait_ip own_ip; /* These two are those of its latest carrier. */
    plait_ip other_ip;
    uint64_t calls; /* Over RDMA. */
};

/* How many connections over RDMA the two processes want. It never falls. */
typedef enum plait_rdma_wish {
    PLAIT_WISH_NONE,
    PLAIT_WISH_ONE,
    PLAIT_WISH_ALL
} plait_rdma_wish;

typedef struct plait_rdma_remote {
    plait_adapter_card *ports; /* Null until it has told them. */
    size_t port_count;
    plait_list pairings; /* At the caller, the likeliest first. */
    plait_rdma_wish wish;
    uint64_t due_ns;
    bool owes_calls;
} plait_rdma_remote;

struct plait_remote {
    plait_link link; /* Among those that have something due. */
    plait_remote *next_in_bucket;
    plait_net_card card;   /* Only the process's id, until `has_card`. */
    plait_secrets secrets; /* That it is known to have had. */
    bool has_card;
    bool has_own_card;  /* This process's has been sent to it. */
    uint64_t paired_ns; /* When its pairings were last listed; 0 for never. */
    size_t references;
    _Atomic plait_remote_state state;
    _Atomic uint64_t heard_bytes;

    plait_list pairings; /* The likeliest first. */
    plait_list connections;
    plait_rdma_remote rdma;
    plait_scheduler scheduler;
    uint64_t health_digest; /* Of what was last made known about its paths. */
    bool needs_dispatch;
    uint64_t due_ns;
    uint64_t dial_due_ns;

    bool watched;
    bool had_carrier;
    size_t bulk_bytes; /* Sent or received. */
    uint64_t bulk_ns;
    uint64_t widened_ns; /* When it first had enough bulk for more connections. */
    uint64_t unused_since_ns;
    uint64_t ending_ns; /* When it counts as ended, unless it answers first; 0 if not in doubt. */
    bool said_goodbye;
    bool port_is_gone; /* It ended that doubt. Not written once the state is final. */

    plait_stream letters;
    plait_list streams;
    size_t unopened_count;
    bool was_too_far_ahead;
    plait_graveyard graveyard;
    plait_room other_room; /* As of the last handshake. */
};

/* ---- The process ---- */

#define PLAIT_REMOTE_BUCKETS 256
#define PLAIT_STREAM_BUCKETS 2048

/* A card's last two readings. */
typedef struct plait_meter {
    plait_traffic older;
    plait_traffic last;
    uint64_t best_rate;
} plait_meter;

typedef struct plait_meters {
    uint64_t older_ns;
    uint64_t last_ns;
    uint64_t due_ns;
    uint64_t quickest_ns; /* That a reading has taken. */
    size_t unread_bytes;  /* Of this process's messages, since the last. */
    plait_meter of[PLAIT_MAX_ADDRESSES];
} plait_meters;

typedef struct plait_net {
    pthread_mutex_t mutex;
    atomic_int contenders; /* For the mutex, which a thread that pumps would else keep taking. */
    atomic_bool open;
    bool exiting;
    uint64_t now_ns; /* When the mutex was taken, or later. */

    plait_settings settings;
    plait_interfaces interfaces;
    plait_adapters adapters;
    plait_gpu_memory gpu;
    plait_meters meters;
    _Atomic uint64_t path_news;
    plait_net_card card;
    plait_keys keys;
    plait_listener listener;
    uint64_t deaf_until_ns; /* While it accepts no caller; 0 otherwise. */
    uint64_t refusals_since_ns;
    unsigned refusals; /* Of strangers, since then. */
    int epoll_fd;
    uint64_t polled_ns;
    plait_connection *last_ready;
    unsigned ready_streak; /* How many times in a row no other connection was ready. */

    plait_list strangers; /* Accepted and not yet through the handshake, oldest first. */
    size_t stranger_count;
    size_t connection_count;
    plait_list closed;
    plait_graveyard buried_lanes; /* Their other rank is 0. */
    plait_remote *remotes[PLAIT_REMOTE_BUCKETS];
    plait_stream *streams[PLAIT_STREAM_BUCKETS]; /* By remote and communicator. */
    size_t early_bytes;                          /* Of the messages in unopened streams. */
    size_t most_early_bytes;
    plait_list pending;
    uint64_t due_ns; /* No later than anything that is due. */
    bool has_news;   /* Some stream has got a message or a release. */
    plait_list letters;
    atomic_size_t letter_count;
    bool rings_for_letters;
    int letter_bell;
} plait_net;

extern plait_net plait_the_net;

/* net.c */
void plait_net_lock(void);
void plait_net_unlock(void);
void plait_net_turn(void);       /* Serves the sockets that are ready, and whatever is due. */
void plait_net_quick_turn(void); /* For one who will call again at once. */
void plait_net_plan(uint64_t due_ns);
void plait_net_note_ready(plait_connection *connection);

/* thread.c */
plait_status plait_net_thread_start(void);
void plait_net_thread_forget(void);
void plait_net_thread_attend(void); /* Wakes the thread, or sleepers, if they are needed now. */
void plait_net_thread_expect_backlog(void);

/* farewell.c */
void plait_net_leave(void); /* Called without the mutex, as is the next. */
bool plait_net_lock_if_able(void);
bool plait_remote_refuses_everywhere(const plait_remote *remote);
bool plait_stream_owes_awaited_release(const plait_stream *stream);

/* remote.c */
plait_remote *plait_remote_find_or_make(uint64_t process_id, const plait_secret *secret);
void plait_remote_learn_card(plait_remote *remote, const plait_net_card *card);
bool plait_remote_has_ended(const plait_remote *remote);
void plait_remote_plan(plait_remote *remote, uint64_t due_ns);
void plait_remote_note_change(plait_remote *remote); /* In its connections, or in what it needs. */
void plait_remote_note_bulk(plait_remote *remote, size_t bytes);
void plait_remote_tend(plait_remote *remote);
void plait_remote_wind_up(plait_remote *remote); /* It has ended. */

/* oblivion.c */
void plait_net_forget_the_departed(void);

/* pairings.c */
void plait_remote_pair(plait_remote *remote);
plait_pairing *plait_remote_pairing(plait_remote *remote, uint8_t own_nic, uint8_t other_nic);

/* dialler.c */
bool plait_remote_is_given_up(const plait_remote *remote);
void plait_remote_dial(plait_remote *remote);
void plait_remote_probe(plait_remote *remote);
void plait_pairing_note_success(plait_connection *connection);
void plait_pairing_note_loss(plait_connection *lost, int cause);
void plait_pairing_note_failure(plait_remote *remote, plait_pairing *pairing, unsigned attempt,
                                int cause);

/* trouble.c */
void plait_connection_report_open(plait_connection *connection);
void plait_connection_report_loss(const plait_connection *connection, int cause);

/* portray.c */
void plait_remote_note_health(plait_remote *remote);

/* surveys.c */
typedef struct plait_survey_letter {
    plait_card_reading card;
    uint8_t asking_nic;
    uint8_t answering_nic;
    uint8_t is_answer;
    uint8_t is_rdma; /* The two NICs are ports. */
    uint8_t unused[4];
} plait_survey_letter;

void plait_net_note_traffic(size_t bytes);
void plait_remote_ask_for_surveys(plait_remote *remote);
void plait_remote_read_survey(plait_remote *remote, const plait_survey_letter *letter);
uint8_t plait_pairing_speed_class(const plait_remote *remote, const plait_pairing *pairing);

/* connection.c */
plait_room plait_own_room(void);
void plait_connection_dial(plait_remote *remote, plait_pairing *pairing, plait_role role);
void plait_connection_serve(plait_connection *connection, uint32_t events);
void plait_connection_await(plait_connection *connection, uint32_t events);
void plait_connection_close(plait_connection *connection, int cause);
void plait_connection_bury(plait_connection *connection);
void plait_connection_read_gauge(plait_connection *connection);
plait_connection *plait_connection_adopt(int fd, plait_list *list);

static inline bool plait_connection_carries(const plait_connection *connection)
{
    return connection->phase == PLAIT_CONNECTION_OPEN && connection->role == PLAIT_ROLE_CARRIER;
}

/* door.c */
bool plait_door_open(void);
void plait_door_admit(void);
void plait_door_tend(void);
void plait_door_note_refusal(void); /* A stranger's connection has ended. */

/* early.c */
bool plait_early_allows_stream(const plait_remote *remote);
bool plait_early_has_room(size_t message_bytes);
void plait_early_add(plait_stream *stream, size_t message_bytes);
void plait_stream_enter_phase(plait_stream *stream, plait_stream_phase phase); /* Not UNOPENED. */
plait_note plait_own_note(void);

/* send.c */
extern unsigned char plait_padding[PLAIT_STREAM_LONGEST_BYTES];

void plait_remote_review(plait_remote *remote);
void plait_remote_dispatch(plait_remote *remote);
void plait_connection_flush(plait_connection *connection);
void plait_connection_say_goodbye(plait_connection *connection);
void plait_connection_note_sent(plait_connection *connection, size_t bytes);
void plait_connection_give_up_sending(plait_connection *connection, int cause);
void plait_batch_clear(plait_batch *batch);

/* No connection reads that message's payload at its present address after this. */
void plait_remote_let_go_of(plait_remote *remote, const plait_outgoing *outgoing, bool delivered);

/* receive.c: reads about `enough_bytes`, or with SIZE_MAX all there is. It may close it. */
void plait_connection_receive(plait_connection *connection, size_t enough_bytes);
void plait_connection_note_heard(plait_connection *connection, size_t bytes);
unsigned char *plait_intake_rest(const plait_intake *intake); /* Where its next byte lands. */

/* These give 0, or the cause for which to close the connection. */
int plait_connection_take_bytes(plait_connection *connection, const unsigned char *start,
                                size_t bytes);
int plait_intake_take_header(plait_connection *connection, plait_intake *intake);
int plait_intake_take_body(plait_connection *connection, plait_intake *intake, size_t bytes);

/* Whether another copy of its fragment has ever begun to land. It has a target. */
static inline bool plait_intake_has_rival(const plait_intake *intake)
{
    return (intake->target->contested & (1U << intake->frame.fragment)) != 0;
}

static inline bool plait_intakes_are_rivals(const plait_intake *one, const plait_intake *other)
{
    return one->target == other->target && one->frame.fragment == other->frame.fragment;
}

/* gpu.c. Both are false if no card can do it. The second is for a part of a payload. */
bool plait_copy_by_card(void *to, const void *from, size_t bytes);
bool plait_outgoing_copy_body(const plait_outgoing *source, void *to, const void *body,
                              size_t bytes);

/* outgoing.c */
plait_status plait_stream_post(plait_stream *stream, const plait_message *message,
                               plait_payload_form form);
void plait_stream_take_release(plait_stream *stream, uint32_t released);
void plait_stream_send_again(plait_stream *stream); /* All that is not released. */
void plait_stream_stop_sending(plait_stream *stream);

/* incoming.c: the first gives 0, or the cause for which to close the connection. */
int plait_intake_begin(plait_remote *remote, plait_intake *intake);
void plait_intake_finish(plait_remote *remote, plait_intake *intake);
plait_incoming *plait_stream_take_ready(plait_stream *stream);
void plait_stream_stop_receiving(plait_stream *stream);
void plait_incoming_free(plait_incoming *incoming);

/* streams.c */
void plait_stream_start(plait_stream *stream, plait_remote *remote, plait_stream_name name);
plait_stream **plait_stream_bucket(const plait_remote *remote, uint64_t communicator);
plait_stream *plait_stream_find(plait_remote *remote, plait_stream_name name);
plait_stream *plait_stream_make(plait_remote *remote, plait_stream_name name);
bool plait_stream_answer_if_buried(plait_remote *remote, plait_stream_name name);
void plait_stream_wind_up(plait_stream *stream); /* Frees it, if it is closed and done with. */
void plait_remote_close_unopened(plait_remote *remote);

/* letters.c */
typedef struct plait_ports_letter {
    uint32_t wish;
    uint32_t count;
    plait_adapter_card cards[PLAIT_MOST_RDMA_PORTS];
} plait_ports_letter;

/* A connection over RDMA is known by its two ports and its key. */
typedef struct plait_call_letter {
    uint64_t key;
    uint8_t topic;
    uint8_t writers_port;
    uint8_t readers_port;
    uint8_t checked;
    uint8_t is_fault;
    uint8_t unused[3];
    plait_queue_address address;
} plait_call_letter;

bool plait_remote_post_ports(plait_remote *remote, const plait_ports_letter *ports);
bool plait_remote_post_call(plait_remote *remote, const plait_call_letter *call);
void plait_remote_introduce(plait_remote *remote);
bool plait_remote_tell_closed(plait_remote *remote, plait_stream_name name, uint32_t released,
                              bool awaited);
bool plait_letter_holds_awaited_release(const plait_message *letter, uint64_t *communicator);
void plait_remote_post_survey(plait_remote *remote, const plait_survey_letter *survey);
void plait_remote_sort_letters(plait_remote *remote);

/* rdma_*.c: what they do for the rest. See rdma.h. */
plait_status plait_rdma_start(void);
void plait_rdma_turn(void);
void plait_rdma_poll(void); /* What it finds is served in the next turn. */
void plait_rdma_tend(plait_remote *remote);
void plait_rdma_plan(plait_remote *remote, uint64_t due_ns);
void plait_rdma_note_message(plait_remote *remote);
void plait_rdma_read_ports(plait_remote *remote, const plait_ports_letter *letter);
void plait_rdma_read_call(plait_remote *remote, const plait_call_letter *letter);
void plait_rdma_flush(plait_connection *connection);
void plait_rdma_receive(plait_connection *connection);
void plait_rdma_read_gauge(plait_connection *connection);
void plait_rdma_sever(plait_connection *connection, int cause);
void plait_rdma_close(plait_connection *connection, int cause);
void plait_rdma_let_go_of(plait_remote *remote, const plait_outgoing *outgoing, bool delivered);
void plait_rdma_close_rival_windows(const plait_intake *winner);
void plait_rdma_stop_rivals(const plait_intake *winner);
void plait_rdma_stop_receiving(const plait_stream *stream);

#endif
