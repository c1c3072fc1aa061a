// Runs the scenario of ../test_other_clients.py with kafkajs, whose only codec is gzip: ADDRESS TOPIC.
const { CompressionTypes, Kafka, logLevel, Partitioners } = require("kafkajs");

const RECORDS_PER_KIND = 20;
const [address, topic] = process.argv.slice(2);
const kafka = new Kafka({ brokers: [address], logLevel: logLevel.NOTHING });

function messages(kind) {
  return Array.from({ length: RECORDS_PER_KIND }, (_, number) => ({ key: `${number}`, value: `${kind} ${number}` }));
}

async function using(client, work) {
  await client.connect();
  await work(client);
  await client.disconnect();
}

async function main() {
  const createPartitioner = Partitioners.DefaultPartitioner;
  await using(kafka.admin(), (admin) => admin.createTopics({ topics: [{ topic, numPartitions: 3 }] }));

  await using(kafka.producer({ createPartitioner, transactionalId: topic, idempotent: true }), async (producer) => {
    for (const kind of ["aborted", "committed"]) {
      const transaction = await producer.transaction();
      await transaction.send({ topic, messages: messages(kind) });
      await (kind === "aborted" ? transaction.abort() : transaction.commit());
    }
  });

  await using(kafka.producer({ createPartitioner }), async (producer) => {
    await producer.send({ topic, messages: messages("none") });
    await producer.send({ topic, messages: messages("gzip"), compression: CompressionTypes.GZIP });
  });

  await using(kafka.consumer({ groupId: topic, maxWaitTimeInMs: 200 }), async (consumer) => {
    await consumer.subscribe({ topic, fromBeginning: true });
    let unread = 3 * RECORDS_PER_KIND;
    await new Promise((resolve, reject) => {
      consumer.on(consumer.events.END_BATCH_PROCESS, () => unread === 0 && resolve());
      const eachMessage = async ({ message }) => {
        console.log(message.value.toString());
        unread -= 1;
      };
      consumer.run({ eachMessage }).catch(reject);
    });
  });
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
