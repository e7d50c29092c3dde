/* What follows the handshake on two connections from one process: frames, with the link's own
 * letters in them. */
#include "fuzz/far_end.h"

static bool deliver(far_end *self, size_t at, delivery how, const unsigned char *start)
{
    static const unsigned char zeros[UINT16_MAX];
    plait_connection *connection = &self->connections[at];
    return plait_connection_take_bytes(connection, start, how.bytes) == 0 &&
           plait_connection_take_bytes(connection, zeros, how.zeros) == 0;
}

static void run(fuzz_input input)
{
    far_end self;
    far_end_set_up(&self);
    far_end_play(&self, input, deliver);
    far_end_tear_down(&self);
}

/* ---- Seeds ---------------------------------------------------------------------------------- */

static void sow_messages_out_of_order(fuzz_sow *sow)
{
    far_script seed = {0};
    plait_frame unopened = far_fragment(0, 4);
    unopened.lane++;
    far_script_add_frame(&seed, (delivery){.zeros = 8}, far_fragment(1, 8), "");
    far_script_add_frame(&seed, (delivery){.connection = 1}, far_fragment(0, 0), "");
    far_script_add_frame(&seed, (delivery){.zeros = 4}, unopened, "");
    for (int kind = PLAIT_FRAME_RELEASE; kind <= PLAIT_FRAME_GOODBYE; kind++) {
        plait_frame other = far_fragment(0, 0);
        other.kind = (uint8_t)kind;
        other.released = 1;
        far_script_add_frame(&seed, (delivery){0}, other, "");
    }
    sow(seed.start, seed.bytes);
}

/* The first connection stalls in a fragment that the second then brings whole. */
static void sow_rival_fragments(fuzz_sow *sow)
{
    far_script seed = {0};
    plait_frame frame = far_placed_fragment();
    far_script_add_frame(&seed, (delivery){.zeros = 100}, frame, "");
    far_script_add_frame(&seed, (delivery){.zeros = PLAIT_CUT_UNIT_BYTES, .connection = 1}, frame,
                         "");
    frame.fragment = 1;
    far_script_add_frame(&seed, (delivery){.zeros = PLAIT_CUT_UNIT_BYTES, .connection = 1}, frame,
                         "");
    far_script_add(&seed, (delivery){.zeros = PLAIT_CUT_UNIT_BYTES - 100}, "");
    sow(seed.start, seed.bytes);
}

/* By their labels: control's, a card, a survey, a stream's end, RDMA ports and a call over them. */
static void sow_letters(fuzz_sow *sow)
{
    static const plait_net_card card = {.process_id = FAR_PROCESS_ID, .port = 1, .count = 2};
    static const uint64_t closed[] = {1, 2, 3, 4, 1};
    static const plait_survey_letter survey = {.is_answer = 1};
    static const plait_ports_letter ports = {.count = 1};
    static const plait_call_letter call = {.key = 1};
    static const struct {
        const void *start;
        uint16_t bytes;
    } letters[] = {{"note", 4},
                   {&card, sizeof card},
                   {&survey, sizeof survey},
                   {closed, sizeof closed},
                   {&ports, sizeof ports},
                   {&call, sizeof call}};
    for (size_t label = 0; label < PLAIT_COUNT_OF(letters); label++) {
        far_script seed = {0};
        plait_frame frame = far_fragment(0, letters[label].bytes);
        frame.is_letter = 1;
        frame.label = label;
        far_script_add_frame(&seed, (delivery){.bytes = letters[label].bytes}, frame,
                             letters[label].start);
        sow(seed.start, seed.bytes);
    }
}

static void make_seeds(fuzz_sow *sow)
{
    sow_messages_out_of_order(sow);
    sow_rival_fragments(sow);
    sow_letters(sow);
}

const fuzz_target fuzz_frames = {"frames", run, make_seeds, FAR_LONGEST_BYTES, 4000};
