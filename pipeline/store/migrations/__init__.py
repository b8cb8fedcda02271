"""All that is known of earlier formats. It turns their data into today's form as it is read."""
