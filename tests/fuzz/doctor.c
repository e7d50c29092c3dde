/* What the doctor reads: lists of hosts, and the messages and facts that other ranks send. Those
 * may be of another version of Plait. */
#include "fuzz/fuzz.h"

#include "doctor/cluster/wire.h"
#include "doctor/host_list.h"
#include "doctor/views.h"
#include "doctor/visit.h"

#include <stdlib.h>
#include <unistd.h>

#define MOST_HOSTS 4
#define MESSAGES_BYTES 512

/* ---- Lists of hosts ------------------------------------------------------------------------- */

static void run_hosts(fuzz_input input)
{
    char *text = fuzz_text(input);
    json_t *names = json_array();
    if (doctor_parse_hosts(text, "a list", names) == PLAIT_OK) {
        FUZZ_REQUIRE(json_array_size(names) > 0 && json_array_size(names) <= DOCTOR_MOST_RANKS);
        DOCTOR_EACH (name, names) {
            FUZZ_REQUIRE(doctor_same(doctor_quoted(doctor_string(name)).text, doctor_string(name)));
        }
    }
    json_decref(names);
    free(text);
}

static void seed_hosts(fuzz_sow *sow)
{
    static const char *const texts[] = {
        "\xef\xbb\xbfhost0\r\n'gpu01';\"gpu02\"\xc2\xa0\r",
        "# ours\nnode1 slots=8\nme@node2:8\n192.0.2.1,2001:db8::1",
        "rack[1-2]-gpu[01-04, 07],login",
        NULL,
    };
    fuzz_sow_texts(sow, texts);
}

const fuzz_target fuzz_hosts = {"hosts", run_hosts, seed_hosts, 512, 1000};

/* ---- Messages ------------------------------------------------------------------------------- */

/* A connection has the input, and then ends. */
static void run_messages(fuzz_input input)
{
    int ends[2];
    FUZZ_REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    FUZZ_REQUIRE(write(ends[1], input.start, input.bytes) == (ssize_t)input.bytes);
    close(ends[1]);
    for (json_t *message; (message = doctor_receive(ends[0], PLAIT_FOREVER_NS)) != NULL;) {
        FUZZ_REQUIRE(json_is_object(message));
        json_decref(message);
    }
    close(ends[0]);
}

static void seed_messages(fuzz_sow *sow)
{
    int ends[2];
    FUZZ_REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    json_t *object = json_pack("{s:i,s:[s]}", "rank", 1, "hosts", "node1");
    json_t *array = json_pack("[i]", 1);
    FUZZ_REQUIRE(doctor_send(ends[1], object, PLAIT_FOREVER_NS));
    FUZZ_REQUIRE(doctor_send(ends[1], array, PLAIT_FOREVER_NS));
    char seed[MESSAGES_BYTES];
    ssize_t bytes = read(ends[0], seed, sizeof seed);
    FUZZ_REQUIRE(bytes > 0);
    sow(seed, (size_t)bytes);
    json_decref(object);
    json_decref(array);
    close(ends[0]);
    close(ends[1]);
}

const fuzz_target fuzz_messages = {"messages", run_messages, seed_messages, MESSAGES_BYTES, 1000};

/* ---- Facts ---------------------------------------------------------------------------------- */

/* As rank 0 admits them. */
static void take_probes(doctor_visit *visit, const json_t *given)
{
    size_t hosts = json_array_size(visit->hosts);
    visit->probes.at = doctor_alloc(json_array_size(given), sizeof *visit->probes.at);
    DOCTOR_EACH (object, given) {
        doctor_probe probe = doctor_probe_from_json(object);
        if (doctor_probe_is_sound(&probe, hosts)) {
            visit->probes.at[visit->probes.count++] = probe;
        }
    }
}

static void judge(const json_t *message)
{
    doctor_visit visit = doctor_visit_open();
    doctor_set_number(visit.meeting, "ranks", MOST_HOSTS);
    doctor_set_flag(visit.meeting, "spans_hosts", true);
    DOCTOR_EACH (host, json_object_get(message, "hosts")) {
        if (host_at < MOST_HOSTS && json_is_object(host)) {
            doctor_set_text(host, "name", doctor_say("host%zu", host_at).text);
            doctor_set_number(host, "ranks", 2);
            json_array_append(visit.hosts, host);
        }
    }
    take_probes(&visit, json_object_get(message, "probes"));
    json_t *report = doctor_visit_judge(&visit);
    FUZZ_REQUIRE(doctor_number(report, "status") >= 0 && doctor_number(report, "status") <= 2);
    doctor_print(fuzz_sink(), report);
    json_decref(report);
    doctor_visit_close(&visit);
}

static void run_facts(fuzz_input input)
{
    json_t *message = json_loadb((const char *)input.start, input.bytes, 0, NULL);
    if (message != NULL) {
        judge(message);
    }
    json_decref(message);
}

/* With ' for ". */
#define HOST                                                                                       \
    "{'version':'1','protocol':1,'system':{'cpus':[0],'cpu_quota':1,'descriptors':9,"              \
    "'gpu_files':[0,1],'locked_bytes':9,'shm_bytes':9,'shm_free_bytes':9},"                        \
    "'settings':{'ports':1,'values':{'PLAIT_IB_HCA':{'value':'=mlx:1,a','source':'X'}}},"          \
    "'network':{'addresses':[{'interface':'e','address':'a'}],'nics':[{'name':'e','mtu':9,"        \
    "'is_physical':true,'speed_mbit':9,'packets':9,'errors':999,'drops':99999}]},"                 \
    "'rdma':[{'device':'mlx','port':1,'state':'ACTIVE','link_downs':11,'gids':[{'index':1}]}],"    \
    "'gpu':{'driver_cuda':9,'built_for_cuda':13,'devices':[{'capability':70,'ecc_errors':1,"       \
    "'throttle_reasons':8,'numa_node':1,'no_peer_access':[1]}]},'clock':{'ahead_ns':1,'doubt_ns':" \
    "1}}"

#define PROBE(from, to, rate)                                                                   \
    "{'from':" #from ",'to':" #to ",'from_nic':0,'to_nic':0,'from_interface':'e',"              \
    "'to_interface':'e','tries':3,'least_ns':9,'median_ns':9,'tail_ns':9,'packets':9,'lost':0," \
    "'mtu':9,'largest_packet':9,'bytes_per_second':" #rate ",'together_bytes_per_second':9,"    \
    "'checked_bytes':9,'corrupt_bytes':0}"

static void seed_facts(fuzz_sow *sow)
{
    char seed[] = "{'hosts':[" HOST ",{},{'clock':{'ahead_ns':1,'doubt_ns':1}}],'probes':[" PROBE(
        0, 1, 99) "," PROBE(1, 0, 9) "," PROBE(2, 0, 99) "]}";
    for (char *at = seed; (at = strchr(at, '\'')) != NULL;) {
        *at = '"';
    }
    json_t *parsed = json_loads(seed, 0, NULL);
    FUZZ_REQUIRE(parsed != NULL);
    json_decref(parsed);
    sow(seed, strlen(seed));
}

const fuzz_target fuzz_facts = {"facts", run_facts, seed_facts, 4 * PLAIT_KIB, 400};
