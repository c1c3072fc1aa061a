import java.io.FileReader;
import java.time.Duration;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** With each file of settings, writes a record and prints it as read back, or prints the error: TOPIC FILE... */
public class SecuredClient {
    public static void main(String[] arguments) throws Exception {
        for (String file : List.of(arguments).subList(1, arguments.length)) {
            var settings = new Properties();
            try (var reader = new FileReader(file)) {
                settings.load(reader);
            }
            try {
                System.out.println(roundTrip(settings, arguments[0], file));
            } catch (ExecutionException error) {
                System.out.println(error.getCause().getClass().getSimpleName());
            }
        }
    }

    static String roundTrip(Properties settings, String topic, String value) throws Exception {
        long offset;
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            offset = producer.send(new ProducerRecord<>(topic, value)).get().offset();
        }
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            var partition = new TopicPartition(topic, 0);
            consumer.assign(List.of(partition));
            consumer.seek(partition, offset);
            return consumer.poll(Duration.ofMinutes(2)).iterator().next().value();
        }
    }
}
