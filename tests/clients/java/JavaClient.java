import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Runs one scenario with Kafka's Java client, and prints each record that it reads: ADDRESS TOPIC SCENARIO. */
public final class JavaClient {
    private final String address;
    private final String topic;

    private JavaClient(String address, String topic) {
        this.address = address;
        this.topic = topic;
    }

    public static void main(String[] args) throws Exception {
        JavaClient client = new JavaClient(args[0], args[1]);
        switch (args[2]) {
            case "codecs" -> client.codecs();
            case "classic", "consumer" -> client.group(args[2]);
            case "plugins" -> client.plugins();
            case "transactions" -> client.transactions();
            default -> throw new IllegalArgumentException("no scenario is named " + args[2]);
        }
    }

    /** Adds 100 records in each codec to what the topic holds, then reads it all. */
    private void codecs() throws Exception {
        long end = 0;
        for (String codec : List.of("none", "gzip", "snappy", "lz4", "zstd")) {
            try (var producer = producer(Map.of("compression.type", codec))) {
                end = send(producer, topic, numbered("java " + codec, 100)) + 1;
            }
        }
        try (var consumer = consumer(Map.of())) {
            consumer.assign(List.of(new TopicPartition(topic, 0)));
            print("read", take(consumer, end));
        }
    }

    /** Two members in turn, on a topic that the admin client creates; the second starts at the first's commits. */
    private void group(String protocol) throws Exception {
        try (Admin admin = Admin.create(settings(Map.of()))) {
            admin.createTopics(List.of(new NewTopic(topic, 4, (short) 1))).all().get();
        }
        for (String member : List.of("first", "second")) {
            try (var producer = producer(Map.of());
                    var consumer = consumer(Map.of("group.id", topic, "group.protocol", protocol))) {
                send(producer, topic, numbered(member, 200));
                consumer.subscribe(List.of(topic));
                print(member, take(consumer, 200));
            }
        }
    }

    private void plugins() throws Exception {
        try (var producer = producer(Map.of("partitioner.class", "Plugins", "interceptor.classes", "Plugins"));
                var consumer = consumer(Map.of("group.id", topic, "interceptor.classes", "Plugins"))) {
            send(producer, topic, numbered("value", 5));
            consumer.subscribe(List.of(topic));
            print("read", take(consumer, 5));
            consumer.commitSync();
        }
    }

    /** Copies the topic's 30 records to TOPIC-copies in three transactions, and aborts the second. */
    private void transactions() throws Exception {
        String copies = topic + "-copies";
        TopicPartition source = new TopicPartition(topic, 0);
        try (var producer = producer(Map.of("transactional.id", topic));
                var consumer = consumer(Map.of("group.id", topic, "enable.auto.commit", false))) {
            producer.initTransactions();
            consumer.subscribe(List.of(topic));
            List<String> values = take(consumer, 30);
            for (int end = 10; end <= 30; end += 10) {
                producer.beginTransaction();
                send(producer, copies, values.subList(end - 10, end));
                producer.sendOffsetsToTransaction(Map.of(source, new OffsetAndMetadata(end)), consumer.groupMetadata());
                if (end == 20) {
                    producer.abortTransaction();
                } else {
                    producer.commitTransaction();
                }
                System.out.println("offset: " + consumer.committed(consumer.assignment()).get(source).offset());
            }
        }
        for (String isolation : List.of("read_committed", "read_uncommitted")) {
            try (var consumer = consumer(Map.of("isolation.level", isolation))) {
                consumer.assign(List.of(new TopicPartition(copies, 0), new TopicPartition(copies, 1)));
                print(isolation, take(consumer, isolation.equals("read_committed") ? 20 : 30));
            }
        }
    }

    /** Sends each value with itself as its key, and returns the last one's offset. */
    private static long send(KafkaProducer<String, String> producer, String to, List<String> values) throws Exception {
        List<Future<RecordMetadata>> sent = new ArrayList<>();
        for (String value : values) {
            sent.add(producer.send(new ProducerRecord<>(to, value, value)));
        }
        long offset = -1;
        for (Future<RecordMetadata> acknowledged : sent) {
            offset = acknowledged.get().offset();
        }
        return offset;
    }

    private static List<String> take(KafkaConsumer<String, String> consumer, long count) {
        List<String> values = new ArrayList<>();
        while (values.size() < count) {
            for (ConsumerRecord<String, String> record : consumer.poll(Duration.ofMillis(200))) {
                values.add(record.value());
            }
        }
        return values;
    }

    private static List<String> numbered(String prefix, int count) {
        List<String> values = new ArrayList<>();
        for (int number = 0; number < count; number++) {
            values.add(prefix + " " + number);
        }
        return values;
    }

    private static void print(String label, List<String> values) {
        values.forEach(value -> System.out.println(label + ": " + value));
    }

    private KafkaProducer<String, String> producer(Map<String, Object> extra) {
        return new KafkaProducer<>(settings(extra), new StringSerializer(), new StringSerializer());
    }

    private KafkaConsumer<String, String> consumer(Map<String, Object> extra) {
        Map<String, Object> settings = settings(extra);
        settings.put("auto.offset.reset", "earliest");
        return new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
    }

    private Map<String, Object> settings(Map<String, Object> extra) {
        Map<String, Object> settings = new HashMap<>(extra);
        settings.put("bootstrap.servers", address);
        return settings;
    }
}
